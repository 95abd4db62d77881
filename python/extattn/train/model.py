"""What every classifier that can be trained and saved has in common."""

import copy
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..torch.memory import Memory
from .attention import fold, unfold
from .block import TransformerBlock
from .config import Architecture, Block, Preprocessing

_Kind = TypeVar("_Kind", bound="Model")


def _divergence(guess: Tensor, wanted: Tensor) -> Tensor:
    return functional.kl_div(guess, wanted, reduction="batchmean", log_target=True)


def softmax_divergence(guess: Tensor, wanted: Tensor) -> Tensor:
    """The KL divergence between two batches of logits."""
    return _divergence(guess.log_softmax(dim=1), wanted.log_softmax(dim=1))


class Model(nn.Module):
    """Maps pixels [B, 3, H, W] in 0..1 to logits: embed, blocks, pool and head.

    Attention biases are optional: it has those among the state's keys in `names`.
    """

    mean: Tensor
    std: Tensor
    blocks: nn.Sequential
    norm: nn.Module
    head: nn.Linear
    token_shape: tuple[int, int]  # of what the blocks read

    def __init__(
        self,
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        names: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.architecture, self.preprocessing = architecture, preprocessing
        # A backbone that was saved without a head gets a single class, which is certain.
        self.labels, self._names = labels or ["0"], {*names}
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(3, 1, 1), persistent=False)

    def _blocks_of(
        self, specs: Sequence[Block], path: str, channels: int, grid: tuple[int, int]
    ) -> nn.Sequential:
        blocks = nn.Sequential()
        for index, spec in enumerate(specs):
            own = [name.removeprefix(f"{path}.{index}.attention.") for name in self._names]
            blocks.append(TransformerBlock(spec, channels, grid, self.architecture.norm_eps, own))
        return blocks

    @classmethod
    def restored(
        cls: type[_Kind],
        architecture: Architecture,
        preprocessing: Preprocessing,
        labels: Sequence[str],
        tensors: Mapping[str, Tensor],
        *,
        strict: bool = True,
    ) -> _Kind:
        """A model of the tensors that `stored` gives. If not strict, missing ones are random."""
        model = cls(architecture, preprocessing, labels, tensors)
        model._fold()
        if not labels:
            head = model.head.state_dict(prefix="head.")
            tensors = {**tensors, **{name: torch.zeros_like(t) for name, t in head.items()}}
        model.load_state_dict(tensors, strict)
        for memory, tokens in model._memories_and_tokens():
            unfold(memory, tokens)
        return model

    def stored(self) -> dict[str, Tensor]:
        """The tensors of a model file, with what only training needs folded into them."""
        folded = copy.deepcopy(self).cpu()
        folded._fold()
        state = folded.state_dict().items()
        return {name: t.contiguous() for name, t in state if "num_batches_tracked" not in name}

    def checksum(self) -> int:
        checksum = zlib.crc32(repr((self.architecture, self.preprocessing)).encode())
        for tensor in self.state_dict().values():
            checksum = zlib.crc32(tensor.cpu().contiguous().numpy(), checksum)
        return checksum

    def _fold(self) -> None:
        self.eval()
        for memory, tokens in self._memories_and_tokens():
            fold(memory, tokens)

    def _memories_and_tokens(self) -> Iterator[tuple[Memory, int]]:
        for block in self.modules():
            if isinstance(block, TransformerBlock) and isinstance(block.attention, Memory):
                rows, columns = block.grid
                yield block.attention, rows * columns + self.architecture.prefix_tokens

    def memories(self) -> Iterator[Memory]:
        return (memory for memory, _ in self._memories_and_tokens())

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def has_head(self) -> bool:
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
        if self.architecture.scores != "sigmoid":
            return softmax_divergence(guess, wanted)
        return _divergence(*(functional.logsigmoid(torch.cat([x, -x], 1)) for x in (guess, wanted)))

    def embed(self, pixels: Tensor) -> Tensor:
        """The tokens that the blocks read."""
        raise NotImplementedError

    def pool(self, tokens: Tensor) -> Tensor:
        """What the head reads of the last block's tokens."""
        raise NotImplementedError

    def features(self, pixels: Tensor) -> Tensor:
        return self.pool(self.blocks(self.embed(pixels)))

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(pixels))
        return logits
