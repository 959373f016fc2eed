// The products of weights whose elements have 4 bits. A worker loads only the files that it uses.
#include "product.cuh"

DEFINE_PRODUCTS(PRODUCTS_4)
