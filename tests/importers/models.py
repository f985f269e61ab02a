"""Small source models, and what their own frameworks compute."""

from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

import twncc
from tests.networks import check_in_verilog
from twncc.ir.model import quantize_input

QONNX = "qonnx.custom_op.general"


def real_outputs(network, frames):
    result = twncc.run(network, frames)
    return result.output * 2.0**-result.frac


def simulated_outputs(network, frames, folder):
    """The real values that the Verilog gives in Icarus, which equal the integer model's."""
    x = quantize_input(network.input, frames)
    bare = replace(network, inputs=(replace(network.input, mean=0.0, scale=1.0, layout=None),))
    _, outputs = check_in_verilog(bare, folder, x=x, pauses=("none",))
    return outputs * 2.0 ** -network.tensors[-1].frac


def assert_close(found, expected, *, within):
    """The largest difference is at most `within` of the largest value, in outputs that vary."""
    expected = np.reshape(expected, found.shape)
    assert np.ptp(expected, axis=0).max() > 0
    assert np.abs(found - expected).max() <= within * np.abs(expected).max()


class Graph:
    """An ONNX model, built a node at a time. Each node takes the one before it."""

    def __init__(self, *shape, batch=1, seed=0, dtype=np.float32, result=np.float32):
        self.shape, self.last = (batch, *shape), "x"
        self.nodes, self.constants, self.types = [], [], (np.dtype(dtype), np.dtype(result))
        self.random = np.random.default_rng(seed)

    def operand(self, value):
        if isinstance(value, str):
            return value
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def node(self, kind, *operands, name=None, **attributes):
        """A node apart from the chain. Returns its output."""
        name = name or f"{kind.lower()}{len(self.nodes)}"
        attributes.setdefault("domain", QONNX if kind.endswith("Quant") else "")
        inputs = list(map(self.operand, operands))
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def then(self, kind, *operands, **attributes):
        self.last = self.node(kind, self.last, *operands, **attributes)
        return self

    def quant(self, scale, bits, *, zero=0.0, signed=1, narrow=0, rounding_mode="ROUND"):
        settings = {"signed": signed, "narrow": narrow, "rounding_mode": rounding_mode}
        return self.then("Quant", scale, zero, float(bits), **settings)

    def weights(self, *shape, bits=2, scale=0.7):
        latent = self.random.normal(0, 2.0 ** (bits - 2), shape) * np.asarray(scale)
        if bits == 1:
            return self.node("BipolarQuant", latent, scale)
        return self.node("Quant", latent, scale, 0.0, float(bits), signed=1, narrow=1)

    def norm(self, channels, *, variance=4.0):
        beta, mean = self.random.normal(0, 0.3, (2, channels))
        gamma = self.random.uniform(1, 2, channels) * np.resize([1, -1], channels)
        return self.then("BatchNormalization", gamma, beta, mean, np.full(channels, variance))

    def model(self, opset=13):
        ends = (("x", self.shape), (self.last, None))
        x, y = (
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for (name, shape), dtype in zip(ends, self.types, strict=True)
        )
        graph = helper.make_graph(self.nodes, "graph", [x], [y], self.constants)
        imports = [helper.make_opsetid("", opset), helper.make_opsetid(QONNX, 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=9)

    def save(self, folder, opset=13):
        onnx.save(self.model(opset), folder / "model.onnx")
        return folder / "model.onnx"

    def in_runtime(self, frames, opset=13):
        """What ONNX Runtime gives for `frames`, with every node run as the standard defines it."""
        import onnxruntime

        model, options = self.model(opset), onnxruntime.SessionOptions()
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(frames)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, {"x": frames.astype(self.types[0])})[0]

    def execute(self, frames, opset=13):
        """What qonnx's executor gives for `frames`, which are in the model's own layout."""
        from qonnx.core.modelwrapper import ModelWrapper
        from qonnx.core.onnx_exec import execute_onnx
        from qonnx.transformation.infer_shapes import InferShapes

        model = self.model(opset)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = len(frames)
        wrapped = ModelWrapper(model).transform(InferShapes())
        return execute_onnx(wrapped, {"x": frames.astype(np.float32)})[self.last]


def with_ternary_weights(model, *, seed=0):
    """Give a Keras model ternary kernels with a scale per filter, and other weights at random."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name.endswith("kernel"):
            scale = random.uniform(1, 2, weight.shape[-1]) / np.sqrt(np.prod(weight.shape[:-1]))
            weight.assign(random.integers(-1, 2, weight.shape) * scale)
        elif weight.name.endswith("variance"):
            weight.assign(random.uniform(0.5, 2, weight.shape))
        elif weight.name != "count":
            weight.assign(random.normal(0, 0.5, weight.shape))
    return model


def sequential(shape, *stack, seed=0):
    import keras

    return with_ternary_weights(keras.Sequential([keras.Input(shape), *stack]), seed=seed)
