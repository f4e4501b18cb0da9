/* DLPack's Python capsules. A destructor may run with an exception pending or while the interpreter
 * ends, and a deleter on any thread, so neither can be Python code.
 *
 * The functions that Python calls need the GIL. */
#include <stdlib.h>

#include "exchange/dlpack.h"
#include "stable_abi.h"

JF_API PyObject *jf_python_make_capsule(DLManagedTensorVersioned *managed, bool versioned);
JF_API PyObject *jf_python_take_capsule(PyObject *capsule);
JF_API jf_var jf_python_borrow_capsule(PyObject *capsule, void (*release)(void *), void *context);

static const char versioned_name[] = "dltensor_versioned", legacy_name[] = "dltensor";

/* NULL if the capsule has another name, as it does once a consumer has taken its tensor. */
static void *contents(PyObject *capsule, const char *name) {
    return PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
}

static void destroy_capsule(PyObject *capsule) {
    DLManagedTensorVersioned *managed = contents(capsule, versioned_name);
    DLManagedTensor *legacy = contents(capsule, legacy_name);
    if (managed && managed->deleter)
        managed->deleter(managed);
    if (legacy && legacy->deleter)
        legacy->deleter(legacy);
}

static void delete_legacy(DLManagedTensor *legacy) {
    DLManagedTensorVersioned *managed = legacy->manager_ctx;
    managed->deleter(managed);
    free(legacy);
}

/* Takes over a tensor from jf_to_dlpack, even if it fails. */
PyObject *jf_python_make_capsule(DLManagedTensorVersioned *managed, bool versioned) {
    DLManagedTensor *legacy = versioned ? NULL : malloc(sizeof *legacy);
    if (legacy)
        *legacy = (DLManagedTensor){managed->dl_tensor, managed, delete_legacy};
    PyObject *capsule = versioned ? PyCapsule_New(managed, versioned_name, destroy_capsule)
                        : legacy  ? PyCapsule_New(legacy, legacy_name, destroy_capsule)
                                  : PyErr_NoMemory();
    if (!capsule) {
        managed->deleter(managed);
        free(legacy);
    }
    return capsule;
}

/* Moves a producer's tensor into a capsule that no other consumer can reach. */
PyObject *jf_python_take_capsule(PyObject *capsule) {
    bool versioned = contents(capsule, versioned_name);
    const char *name = versioned ? versioned_name : legacy_name;
    void *tensor = contents(capsule, name);
    if (!tensor) {
        PyErr_SetString(PyExc_BufferError, "from_dlpack: __dlpack__ gave no unused DLPack capsule");
        return NULL;
    }
    PyObject *taken = PyCapsule_New(tensor, name, destroy_capsule);
    if (taken)
        PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    return taken;
}

/* The capsule keeps its tensor, so a producer's deleter runs only where Python drops the capsule.
 */
jf_var jf_python_borrow_capsule(PyObject *capsule, void (*release)(void *), void *context) {
    const DLManagedTensor *legacy = contents(capsule, legacy_name);
    if (!legacy)
        return dlpack_borrow(contents(capsule, versioned_name), release, context);
    DLManagedTensorVersioned managed = {{DLPACK_MAJOR_VERSION, 0}, .dl_tensor = legacy->dl_tensor};
    return dlpack_borrow(&managed, release, context);
}
