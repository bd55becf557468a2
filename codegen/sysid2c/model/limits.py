"""Sizes past which a request is refused. Each is well above real use."""

MAX_LAG = 4096
MAX_DEGREE = 16
MAX_TERMS = 4096
MAX_INPUTS = 512
MAX_OUTPUTS = 16
MAX_RLS_TERMS = 1024  # its state grows with the square
MAX_CANDIDATES = 50_000
MAX_COUNTDOWN = 32_767  # a counter is exported as an int16_t in Q15
MAX_ORDER = 32  # of affine projection, whose work grows with the cube
MAX_LEAK = 0.25  # the fraction of the distance to the initial coefficients, per sample
MAX_NOISE_LAG = 64
MAX_ITERATIONS = 1_000_000
MAX_VARIABLES = 256  # of PCA or GMDH
MAX_RANK_ONE_VARIABLES = 64  # its stack grows with the square, and its work with the cube
MAX_BEAM = MAX_LAYERS = 100
MAX_DELAY = 1_000_000
MAX_FAULT_LIMIT = 4000  # of the option `patience`
MAX_DECIMATION = 4096  # the filter's weights, up to its square, are exact in float32
