"""Which operators ATC's parser has a plugin for, by the `*_onnx_plugin.cpp` files of ops-nn, ops-cv and ops-math."""

from onnx2cann.passes.quantised.operators import ASCEND_OPERATORS
from onnx2cann.passes.schema import find_schema

OPSET = 17  # what `export` writes: the newest that lacks no plugin
OLDEST_OPSET, NEWEST_OPSET = 8, 18

_REGISTERED = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization Bernoulli BitShift
    BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike Ceil Celu Clip Col2Im Compress Concat
    ConcatFromSequence ConstantOfShape Conv ConvTranspose Cos Cosh CumSum DepthToSpace Det Div Dropout Einsum Elu
    Equal Erf Exp Expand EyeLike Flatten Floor GRU Gather GatherElements GatherND Gemm GlobalAveragePool
    GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample HardSigmoid HardSwish Hardmax Identity If
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax
    LpNormalization LpPool MatMul Max MaxPool MaxRoiPool MaxUnpool Mean MeanVarianceNormalization Min Mish Mod Mul
    Multinomial Neg NonMaxSuppression NonZero Not OneHot Or PRelu Pad Pow RandomNormal RandomNormalLike
    RandomUniform RandomUniformLike Range Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize ReverseSequence RoiAlign Round
    Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
    SequenceLength Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax SoftmaxCrossEntropyLoss Softplus Softsign
    SpaceToDepth Split SplitToSequence Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK Transpose Trilu
    Unique Unsqueeze Upsample Where Xor
"""
REGISTERED = frozenset(_REGISTERED.split())
# The parser looks a plugin up by the model's exact opset, and these are missing.
GAPS = {
    "MaxUnpool": (10,),
    "ReduceL1": (18,),
    "ReduceL2": (18,),
    "Scatter": (12, 13, 14, 15, 16, 17, 18),
    "Upsample": (10, 17, 18),
}


def has_plugin(op: str, opset: int) -> bool:
    if op == "Constant" or op in ASCEND_OPERATORS:
        return True
    is_registered = op in REGISTERED and OLDEST_OPSET <= opset <= NEWEST_OPSET and opset not in GAPS.get(op, ())
    return is_registered and find_schema(op, opset) is not None
