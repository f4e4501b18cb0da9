/* The loops of a matrix product, expanded from ops/products/ once per instruction set. Steps are in
 * bytes, and nothing need be aligned. */
#ifndef JF_PRODUCTS_KERNELS_H
#define JF_PRODUCTS_KERNELS_H

typedef struct matrix {
    const char *data;
    long row_step, column_step;
} matrix;

/* A matrix in panels, each as wide as a tile. A panel's rows are dense. */
typedef struct panels {
    char *data;
    long row_step, panel_step;
} panels;

/* c = a b, or c += a b. Each element is one chain of multiply-adds, wherever it lies in a tile. */
typedef struct block_product {
    long rows, columns, depth;
    matrix a;
    panels b;
    char *c;
    long c_step;
    int adds;
} block_product;

typedef void multiply_kernel(const block_product *block);

/* It fills each row's last vector with zeros. */
typedef void pack_kernel(const panels *to, const matrix *from, long rows, long columns);

/* Writes i times each row of complex numbers half a row's step after it. */
typedef void turn_kernel(const panels *packed, long rows, long columns);

/* result = matrix vector, or +=. The vector and the result are dense, and so are either the
 * matrix's rows or its columns, which lie `line_step` apart. */
typedef struct vector_product {
    long length, depth; /* of the result, and of the vector */
    const char *matrix, *vector;
    long line_step;
    char *result;
    int adds;
} vector_product;

typedef void vector_kernel(const vector_product *product);

/* A pair has a kernel for numbers of 4 bytes, and one for those of 8. */
typedef struct product_kernels {
    int tile_rows, tile_bytes, vector_bytes;
    multiply_kernel *floats[2], *integers[2];
    turn_kernel *turns[2];
    pack_kernel *packs[3];                           /* for elements of 4, 8 and 16 bytes */
    vector_kernel *by_rows[2][2], *by_columns[2][2]; /* a real pair, and a complex one */
} product_kernels;

extern const product_kernels product_kernels_0, product_kernels_1, product_kernels_2;

#endif
