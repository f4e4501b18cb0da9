/* What jit needs of a plan beyond the public functions. A run is a built-in function, since ctypes
 * would take longer over its arguments than a small plan takes to run. */
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include "api/boundary.h"
#include "api/recording.h"
#include "stable_abi.h"

JF_API PyObject *jf_python_make_call(PyObject *names);
JF_API bool jf_python_can_replay(const jf_plan *plan, const jf_var *arrays);
JF_API bool jf_python_predates(const jf_plan *plan, jf_var x);
JF_API bool jf_python_left_arrays(const jf_plan *plan);

enum {
    STACK_OPERANDS = 16
};

/* What an input or a result needs while the plan runs. */
typedef struct loaned {
    Py_buffer view;
    double real;
} loaned;

/* Each list has the inputs, and then the results. */
typedef struct operands {
    PyObject *array_type, *handle_name, *fresh, *host_type;
    int count;
    loaned *loans;
    jf_var *arrays;
    void **data;
} operands;

static PyObject *type_of(PyObject *object) {
    PyObject *type = PyObject_Type(object);
    Py_DecRef(type);
    return type;
}

/* In the struct module's notation. Another byte order has a prefix, and so matches nothing. */
static bool has_format(const Py_buffer *view, jf_dtype dtype) {
    const char *format = view->format + (dtype_is_complex(dtype) && view->format[0] == 'Z');
    dtype_kind kind = dtypes[dtype].kind;
    const char *codes = dtype == JF_BFLOAT16      ? ""
                        : dtype == JF_BOOL        ? "?"
                        : kind == KIND_SIGNED     ? "bhilq"
                        : dtype_is_integer(dtype) ? "BHILQ"
                                                  : "efd";
    return view->itemsize == dtypes[dtype].size && strchr(codes, format[0]) &&
           dtype_is_complex(dtype) == (format != view->format);
}

static bool take_buffer(operands *o, PyObject *object, int flags) {
    Py_buffer *view = &o->loans[o->count].view;
    if (PyObject_GetBuffer(object, view, flags) != 0) {
        PyErr_Clear();
        return false;
    }
    o->data[o->count] = view->buf;
    return true;
}

static bool take_host(operands *o, PyObject *object, const form *f, bool written) {
    const Py_buffer *view = &o->loans[o->count].view;
    int flags = PYBUF_C_CONTIGUOUS | PYBUF_FORMAT | (written ? PYBUF_WRITABLE : 0);
    return type_of(object) == o->host_type && take_buffer(o, object, flags) &&
           has_format(view, f->dtype) && shapes_equal(f->rank, f->shape, view->ndim, view->shape);
}

static bool take_input(operands *o, PyObject *object, const plan_input *input) {
    if (input->kind == INPUT_KEY)
        return take_buffer(o, object, 0);
    if (input->kind == INPUT_REAL) {
        if (type_of(object) != &PyFloat_Type)
            return false;
        o->loans[o->count].real = PyFloat_AsDouble(object);
        o->data[o->count] = &o->loans[o->count].real;
        return true;
    }
    if (type_of(object) != o->array_type)
        return take_host(o, object, &input->form, input->written >= 0);
    PyObject *handle = PyObject_GetAttr(object, o->handle_name);
    if (!handle) {
        PyErr_Clear();
        return false;
    }
    o->arrays[o->count].id = PyLong_AsUnsignedLong(handle);
    Py_DecRef(handle);
    return true;
}

static bool take_all(operands *o, const jf_plan *plan, PyObject *inputs, PyObject *targets) {
    if (plan->device != device_for_new_arrays() || PyTuple_Size(inputs) != plan->given_count ||
        PyTuple_Size(targets) != plan->result_count)
        return false;
    for (int k = 0; k < plan->input_count; k++) {
        if (plan->inputs[k].kind == INPUT_CAPTURED)
            continue;
        if (!take_input(o, PyTuple_GetItem(inputs, o->count), &plan->inputs[k]))
            return false;
        o->count++;
    }
    for (int k = 0; k < plan->result_count; k++, o->count++) {
        PyObject *target = PyTuple_GetItem(targets, k);
        if (target != o->fresh && !take_host(o, target, &plan->outputs[k], true))
            return false;
    }
    return true;
}

static PyObject *tuple_of(const jf_var *handles, int count) {
    PyObject *tuple = PyTuple_New(count);
    for (int k = 0; tuple && k < count; k++) {
        PyObject *handle = PyLong_FromUnsignedLong(handles[k].id);
        if (!handle || PyTuple_SetItem(tuple, k, handle) != 0) {
            Py_DecRef(tuple);
            tuple = NULL;
        }
    }
    for (int k = 0; !tuple && k < count; k++)
        jf_release(handles[k]);
    return tuple;
}

static PyObject *run(operands *o, jf_plan *plan) {
    const int first = plan->given_count;
    void *thread = PyEval_SaveThread();
    jf_status status = call_writing_data(plan, o->arrays, (const void *const *)o->data,
                                         o->arrays + first, o->data + first);
    PyEval_RestoreThread(thread);
    return status == JF_OK ? tuple_of(o->arrays + first, plan->result_count)
                           : PyLong_FromUnsignedLong(status);
}

/* call(plan, NumPy's array type, inputs, targets), of which the last two are tuples. A target is a
 * NumPy array, or the mark for a new Array. Gives a handle or 0 for each, or else a status:
 * JF_OK if it is an operand that does not fit, of which nothing is recorded. */
static PyObject *call(PyObject *names, PyObject *const *arguments, ssize_t argument_count) {
    (void)argument_count;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): ctypes gave the pointer as an integer */
    jf_plan *plan = (jf_plan *)PyLong_AsUnsignedLong(arguments[0]);
    const size_t count = (size_t)plan->given_count + plan->result_count;
    loaned loans[STACK_OPERANDS];
    jf_var arrays[STACK_OPERANDS];
    void *data[STACK_OPERANDS];
    operands o = {PyTuple_GetItem(names, 0),
                  PyTuple_GetItem(names, 1),
                  PyTuple_GetItem(names, 2),
                  arguments[1],
                  0,
                  loans,
                  arrays,
                  data};
    if (count > STACK_OPERANDS) {
        if (!(o.loans = malloc(count * (sizeof *loans + sizeof *arrays + sizeof *data))))
            return PyErr_NoMemory();
        o.arrays = (jf_var *)(o.loans + count);
        o.data = (void **)(o.arrays + count);
    }
    for (size_t k = 0; k < count; k++) {
        o.loans[k].view.obj = o.data[k] = NULL;
        o.arrays[k] = JF_ABSENT;
    }
    PyObject *result = take_all(&o, plan, arguments[2], arguments[3])
                           ? run(&o, plan)
                           : PyLong_FromUnsignedLong(JF_OK);
    for (size_t k = 0; k < count; k++)
        if (o.loans[k].view.obj)
            PyBuffer_Release(&o.loans[k].view);
    if (o.loans != loans)
        free(o.loans);
    return result;
}

/* `names` has the Array type, the name of its handle, and that mark. It needs the GIL. */
PyObject *jf_python_make_call(PyObject *names) {
    static PyMethodDef method = {"call", call, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, names, NULL);
}

bool jf_python_can_replay(const jf_plan *plan, const jf_var *arrays) {
    enter();
    return leave(check_replay(plan, arrays)) == JF_OK;
}

/* Whether the array is from before the recording. */
bool jf_python_predates(const jf_plan *plan, jf_var x) {
    enter();
    const var *v = find_var(x);
    bool predates = v && v->cell && v->cell->recording != plan->serial;
    leave(JF_OK);
    return predates;
}

/* Whether somebody still holds an array that was made during the recording. */
bool jf_python_left_arrays(const jf_plan *plan) {
    enter();
    bool left = count_handles_from(plan->serial) > 0;
    leave(JF_OK);
    return left;
}
