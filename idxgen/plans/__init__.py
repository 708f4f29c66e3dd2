"""One family of strategies a file: check the input once, then call the kernels."""
