"""A Relax graph: one dense layer and a softmax, for any number of rows."""

from tvm.script import ir as I
from tvm.script import relax as R


@I.ir_module
class Classifier:
    @R.function
    def main(x: R.Tensor(("rows", 64), "float32"), weight: R.Tensor((64, 10), "float32")):
        with R.dataflow():
            scores = R.nn.softmax(R.matmul(x, weight))
            R.output(scores)
        return scores
