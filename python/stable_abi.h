/* What these files use of Python's stable ABI. Declaring it keeps Python's headers out of the
 * build. */
#ifndef JF_PYTHON_STABLE_ABI_H
#define JF_PYTHON_STABLE_ABI_H

#include <sys/types.h>

typedef struct PyObject PyObject;

typedef struct Py_buffer {
    void *buf;
    PyObject *obj;
    ssize_t len, itemsize;
    int readonly, ndim;
    char *format;
    ssize_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

typedef struct PyMethodDef {
    const char *name;
    PyObject *(*function)(PyObject *self, PyObject *const *arguments, ssize_t count);
    int flags;
    const char *doc;
} PyMethodDef;

enum {
    PYBUF_WRITABLE = 0x1,
    PYBUF_FORMAT = 0x4,
    PYBUF_C_CONTIGUOUS = 0x38,
    METH_FASTCALL = 0x80,
};

extern PyObject *PyExc_BufferError;
extern PyObject PyFloat_Type;

void PyBuffer_Release(Py_buffer *view);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module);
void *PyCapsule_GetPointer(PyObject *capsule, const char *name);
int PyCapsule_IsValid(PyObject *capsule, const char *name);
PyObject *PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *capsule));
int PyCapsule_SetName(PyObject *capsule, const char *name);
int PyErr_CheckSignals(void);
void PyErr_Clear(void);
void PyErr_Fetch(PyObject **type, PyObject **value, PyObject **traceback);
PyObject *PyErr_NoMemory(void);
void PyErr_Restore(PyObject *type, PyObject *value, PyObject *traceback);
void PyErr_SetString(PyObject *type, const char *message);
void PyErr_WriteUnraisable(PyObject *object);
void PyEval_RestoreThread(void *thread);
void *PyEval_SaveThread(void);
double PyFloat_AsDouble(PyObject *number);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
unsigned long PyLong_AsUnsignedLong(PyObject *number);
PyObject *PyLong_FromUnsignedLong(unsigned long value);
PyObject *PyObject_CallFunction(PyObject *callable, const char *format, ...);
PyObject *PyObject_GetAttr(PyObject *object, PyObject *name);
int PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
PyObject *PyObject_Type(PyObject *object);
PyObject *PyTuple_GetItem(PyObject *tuple, ssize_t index);
PyObject *PyTuple_New(ssize_t size);
int PyTuple_SetItem(PyObject *tuple, ssize_t index, PyObject *item);
ssize_t PyTuple_Size(PyObject *tuple);
int Py_AddPendingCall(int (*function)(void *argument), void *argument);
void Py_DecRef(PyObject *object);

#endif
