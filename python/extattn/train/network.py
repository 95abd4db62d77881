"""The classifier in PyTorch, as docs/model-format.md defines it."""

import copy
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..torch.memory import Memory
from .attention import attention_for, fold, unfold
from .config import Architecture, Block, Convolution, Patches, Preprocessing

ACTIVATIONS = {"none": nn.Identity, "relu": nn.ReLU, "gelu": nn.GELU}


def _as_pixels(image: Tensor, patches: Patches) -> Tensor:
    """A channel for each colour, line and column of a patch."""
    height, width = image.shape[2:]
    rows, columns = patches.grid(height, width)
    # A negative padding cuts.
    image = functional.pad(
        image, (0, columns * patches.width - width, 0, rows * patches.height - height)
    )
    size = patches.height, patches.width
    return torch.unflatten(functional.unfold(image, size, stride=size), 2, (rows, columns))


class StemLayer(nn.Conv2d):
    """A convolution, a BatchNorm until it is folded, and an activation."""

    def __init__(self, in_channels: int, spec: Convolution) -> None:
        super().__init__(in_channels, spec.channels, spec.kernel, spec.stride, spec.padding)
        self.norm: nn.Module = nn.BatchNorm2d(spec.channels)
        self.activation = ACTIVATIONS[spec.activation]()

    def forward(self, input: Tensor) -> Tensor:
        activated: Tensor = self.activation(self.norm(super().forward(input)))
        return activated

    def fold(self) -> None:
        if isinstance(self.norm, nn.BatchNorm2d):
            fused = nn.utils.fuse_conv_bn_eval(self, self.norm)
            self.weight, self.bias, self.norm = fused.weight, fused.bias, nn.Identity()


class TransformerBlock(nn.Module):
    def __init__(
        self,
        spec: Block,
        channels: int,
        grid: tuple[int, int],
        norm_eps: float,
        biases: Collection[str] = (),
    ) -> None:
        super().__init__()
        inner = spec.inner_channels
        self.input_norm = nn.LayerNorm(channels, norm_eps) if spec.input_norm else nn.Identity()
        self.attention_norm = nn.LayerNorm(channels, norm_eps)
        self.attention_in = nn.Linear(channels, inner) if inner else nn.Identity()
        self.attention = attention_for(spec, inner or channels, grid, biases)
        self.attention_out = nn.Linear(inner, channels) if inner else nn.Identity()
        self.mlp_norm = nn.LayerNorm(channels, norm_eps)
        self.mlp_in = nn.Linear(channels, spec.mlp_channels)
        self.activation = ACTIVATIONS[spec.activation]()
        self.mlp_out = nn.Linear(spec.mlp_channels, channels)

    def attend(self, x: Tensor) -> Tensor:
        y: Tensor = self.attention_out(self.attention(self.attention_in(self.attention_norm(x))))
        return y

    def forward(self, x: Tensor) -> Tensor:
        x = self.input_norm(x)
        x = x + self.attend(x)
        return torch.add(x, self.mlp_out(self.activation(self.mlp_in(self.mlp_norm(x)))))


class Classifier(nn.Module):
    """Maps pixels [B, 3, H, W] in 0..1 to logits.

    Attention biases are optional: it has those among the state's keys in `names`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        names: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.architecture, self.preprocessing, self.labels = architecture, preprocessing, labels
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

        patches, self.stem = architecture.patches, nn.Sequential()
        channels = 3 * patches.width * patches.height if patches else 3
        for layer in architecture.stem:
            self.stem.append(StemLayer(channels, layer))
            channels = layer.channels
        grid = architecture.grid(preprocessing.height, preprocessing.width)
        self.class_token = nn.Parameter(torch.zeros(channels)) if architecture.class_token else None
        registers = torch.zeros(architecture.registers, channels)
        self.registers = nn.Parameter(registers) if architecture.registers else None
        tokens, eps = grid[0] * grid[1] + architecture.prefix_tokens, architecture.norm_eps
        self.position = nn.Parameter(torch.randn(tokens, channels) * 0.02)
        self.blocks = nn.Sequential()
        for index, spec in enumerate(architecture.blocks):
            own = [name.removeprefix(f"blocks.{index}.attention.") for name in names]
            self.blocks.append(TransformerBlock(spec, channels, grid, eps, own))
        has_norm = architecture.final_norm != "none"
        self.norm = nn.LayerNorm(channels, eps) if has_norm else nn.Identity()
        self.head = nn.Linear(channels, len(labels))

    @classmethod
    def restored(
        cls,
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        tensors: Mapping[str, Tensor],
        *,
        strict: bool = True,
    ) -> "Classifier":
        """A model of the tensors that `stored` gives. If not strict, missing ones are random."""
        model = cls(architecture, preprocessing, labels, tensors)
        model._fold()
        model.load_state_dict(tensors, strict)
        for memory in model.memories():
            unfold(memory, len(model.position))
        return model

    def stored(self) -> dict[str, Tensor]:
        """The tensors of a model file, with what only training needs folded into them."""
        folded = copy.deepcopy(self).cpu()
        folded._fold()
        return {name: tensor.contiguous() for name, tensor in folded.state_dict().items()}

    def checksum(self) -> int:
        checksum = zlib.crc32(repr((self.architecture, self.preprocessing)).encode())
        for tensor in self.state_dict().values():
            checksum = zlib.crc32(tensor.cpu().contiguous().numpy(), checksum)
        return checksum

    def _fold(self) -> None:
        self.eval()
        for layer in self.stem:
            assert isinstance(layer, StemLayer)
            layer.fold()
        for memory in self.memories():
            fold(memory, len(self.position))

    def memories(self) -> Iterator[Memory]:
        return (module for module in self.modules() if isinstance(module, Memory))

    @property
    def has_head(self) -> bool:
        """A backbone that was saved without one has a single class, which is certain."""
        return len(self.labels) > 1 or self.architecture.scores != "softmax"

    def set_classes(self, labels: Sequence[str], head: nn.Linear) -> None:
        """For classes of which an image has exactly one, whatever the old head's scores were."""
        self.labels, self.head = labels, head
        self.architecture = replace(self.architecture, scores="softmax")

    def divergence(self, guess: Tensor, wanted: Tensor) -> Tensor:
        """How far the scores of one batch of logits are from those of another."""
        guess, wanted = guess.float(), wanted.float()
        if self.architecture.scores == "none":
            return functional.mse_loss(guess, wanted)
        if self.architecture.scores == "sigmoid":
            guess, wanted = (functional.logsigmoid(torch.cat([x, -x], 1)) for x in (guess, wanted))
        else:
            guess, wanted = guess.log_softmax(dim=1), wanted.log_softmax(dim=1)
        return functional.kl_div(guess, wanted, reduction="batchmean", log_target=True)

    def embed(self, pixels: Tensor) -> Tensor:
        image = (pixels - self.mean) / self.std
        if self.architecture.patches:
            image = _as_pixels(image, self.architecture.patches)
        tokens: Tensor = self.stem(image).flatten(2).transpose(1, 2)
        for learnt in (self.registers, self.class_token):
            if learnt is not None:
                tokens = torch.cat(
                    [learnt.reshape(-1, learnt.shape[-1]).expand(len(tokens), -1, -1), tokens],
                    dim=1,
                )
        return tokens + self.position

    def pool(self, tokens: Tensor) -> Tensor:
        """What the head reads of the last block's tokens."""
        kind, norms_first = self.architecture.pool, self.architecture.final_norm == "before_pool"
        if kind == "class":
            tokens = tokens[:, :1]
        elif not self.architecture.pools_prefix:
            tokens = tokens[:, self.architecture.prefix_tokens :]
        if norms_first:
            tokens = self.norm(tokens)
        pooled = tokens.amax(dim=1) if kind == "max" else tokens.mean(dim=1)
        if kind == "mean_max":
            pooled = (pooled + tokens.amax(dim=1)) / 2
        return pooled if norms_first else self.norm(pooled)

    def features(self, pixels: Tensor) -> Tensor:
        return self.pool(self.blocks(self.embed(pixels)))

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(pixels))
        return logits
