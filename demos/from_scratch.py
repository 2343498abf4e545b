"""The whole idea of toyformer in one file: a layer is a memory store, and stores fill up.

A memory is a key (a random vector) and a value (a glyph: a 16 × 16 picture of a character). A small
transformer is shown some memories, and then their keys alone, and must draw each key's glyph.
We train it three times, changing only how a query's similarity to each key becomes a weight.

Run it with `python from_scratch.py`. It prints its scores, and writes from_scratch.png.
Left out: causal masks, several heads and blocks, positions, and learning BETA.
"""

from collections.abc import Callable
from importlib.resources import files

import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, rms_norm

SIDE = 16  # a glyph has SIDE × SIDE pixels
KEY_DIM = 16  # the numbers in a key
WIDTH = 256  # the numbers in a token
BETA = 20.0  # how strongly softmax favours the nearest key
STEPS = 400
LEARNING_RATE = 2e-3
TESTED = (4, 16, 64, 256, 1024)  # the numbers of memories to test among

# A store turns similarities, from -1 to 1, into weights. It is given a table with a row for each
# query and a column for each key. To try a store of your own, add a line.
STORES: dict[str, Callable[[Tensor], Tensor]] = {
    "outer": lambda similarity: similarity,  # a linear layer
    "relu2": lambda similarity: similarity.relu() ** 2,  # an MLP
    "softmax": lambda similarity: (BETA * similarity).softmax(-1),  # attention
}


def load_glyphs() -> Tensor:
    """A row of pixels for each of 20,992 Chinese characters: 1 is ink, and 0 is paper."""
    font = ImageFont.truetype(str(files("toyformer") / "glyphs/font/unifont.otf"), SIDE)
    pixels = bytearray()
    for code in range(0x4E00, 0xA000):
        picture = Image.new("L", (SIDE, SIDE))
        ImageDraw.Draw(picture).text((0, 0), chr(code), fill=255, font=font)
        pixels += picture.tobytes()
    return (torch.frombuffer(pixels, dtype=torch.uint8).view(-1, SIDE * SIDE) > 127).float()


def norm(tokens: Tensor) -> Tensor:
    """Scale each token so that its entries have a mean square of 1."""
    return rms_norm(tokens, [WIDTH], eps=1e-6)


class Transformer(nn.Module):
    """One block: a recall from the context, and then an MLP."""

    def __init__(self, store: str, mean_glyph: Tensor) -> None:
        super().__init__()
        self.store = STORES[store]
        self.mean_glyph = mean_glyph
        self.from_key = nn.Linear(KEY_DIM, WIDTH, bias=False)
        self.from_pixels = nn.Linear(SIDE * SIDE, WIDTH, bias=False)
        self.query = nn.Linear(WIDTH, KEY_DIM, bias=False)
        self.key = nn.Linear(WIDTH, KEY_DIM, bias=False)
        self.value = nn.Linear(WIDTH, WIDTH, bias=False)
        self.output = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_keys = nn.Linear(WIDTH, WIDTH, bias=False)
        self.mlp_values = nn.Linear(WIDTH, WIDTH, bias=False)
        self.to_pixels = nn.Linear(WIDTH, SIDE * SIDE)

        # Three choices of starting weights let it learn in seconds.
        # A query matches its own key from the start.
        self.key.load_state_dict(self.query.state_dict())
        # A glyph passes through these four matrices, and an orthogonal one loses none of it.
        for layer in (self.from_pixels, self.value, self.output, self.to_pixels):
            nn.init.orthogonal_(layer.weight, gain=0.6)
        # The MLP adds nothing at first.
        nn.init.zeros_(self.mlp_values.weight)

    def forward(self, keys: Tensor, glyphs: Tensor) -> Tensor:
        """Store glyphs (batch, M, pixels) under keys (batch, M, KEY_DIM), and ask for each key.

        It returns the log-odds of ink for each pixel: above 0 means ink.
        """
        # A question's token holds a key. A memory's token holds the key and its glyph too.
        # Both factors bring the entries to a size near 1. Without the mean glyph taken off, the
        # ink that all glyphs share would add up and drown the rest.
        questions = self.from_key(keys * KEY_DIM**0.5)
        memories = questions + self.from_pixels((glyphs - self.mean_glyph) * 2.3)

        # The recall: every stored value counts, by its key's similarity to the query.
        q = normalize(self.query(norm(questions)), dim=-1)
        k = normalize(self.key(norm(memories)), dim=-1)
        v = self.value(norm(memories))
        similarity = q @ k.mT  # .mT transposes each matrix of the batch
        recalled = self.store(similarity) @ v
        x = questions + self.output(norm(recalled))

        # The MLP is a store too. Its keys and values are learned, and stay the same for all inputs.
        x = x + self.mlp_values(self.mlp_keys(norm(x)).relu() ** 2)
        log_odds: Tensor = self.to_pixels(8 * norm(x))  # the 8 lets it be sure of a pixel early on
        return log_odds


def random_keys(sequences: int, memories: int) -> Tensor:
    """Vectors of length 1. They are new every time, so the model cannot learn an answer."""
    return normalize(torch.randn(sequences, memories, KEY_DIM), dim=-1)


def train(store: str, glyphs: Tensor) -> Transformer:
    """Each step stores 256 glyphs, in sequences of 4 to 128, and corrects the drawings of them."""
    torch.manual_seed(1)  # so that every store gets the same start and the same batches
    model = Transformer(store, glyphs.mean(0))
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.98))
    for step in range(STEPS):
        memories = 2 ** (2 + step % 6)
        sequences = 256 // memories
        stored = glyphs[torch.randint(len(glyphs), (sequences, memories))]
        drawn = model(random_keys(sequences, memories), stored)
        loss = binary_cross_entropy_with_logits(drawn, stored)

        # The learning rate rises for 20 steps, and falls to 0 over the second half.
        share = min((step + 1) / 20, 1, 2 * (1 - step / STEPS))
        optimizer.param_groups[0]["lr"] = share * LEARNING_RATE
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return model


@torch.no_grad()
def test(model: Transformer, stored: Tensor, all_glyphs: Tensor) -> tuple[Tensor, float]:
    """The drawings of these glyphs, and the share that are nearer to the right one than to any."""
    drawn = model(random_keys(1, len(stored)), stored[None])[0].sigmoid()
    nearest = all_glyphs[torch.cdist(drawn, all_glyphs).argmin(-1)]
    identified = (nearest == stored).all(-1)
    return drawn, identified.float().mean().item()


def paste(sheet: Image.Image, glyph: Tensor, row: int, column: int, caption: str) -> None:
    """Put a glyph on the sheet, six times its size, with a caption under it."""
    greys = (255 * (1 - glyph)).byte().tolist()
    picture = Image.frombytes("L", (SIDE, SIDE), bytes(greys))
    left, top = 20 + 130 * column, 15 + 150 * row
    sheet.paste(picture.resize((6 * SIDE, 6 * SIDE), Image.Resampling.NEAREST), (left, top))
    ImageDraw.Draw(sheet).text((left, top + 6 * SIDE + 4), caption, fill=0, font_size=14)


def main() -> None:
    torch.manual_seed(0)
    glyphs = load_glyphs()
    glyphs = glyphs[torch.randperm(len(glyphs))]
    unseen, for_training = glyphs[: max(TESTED)], glyphs[max(TESTED) :]

    sheet = Image.new("L", (130 * (1 + len(TESTED)) + 20, 150 * len(STORES) + 15), 255)
    for row, store in enumerate(STORES):
        model = train(store, for_training)
        paste(sheet, unseen[0], row, 0, f"stored in\n{store}")
        for column, memories in enumerate(TESTED, 1):
            drawn, identified = test(model, unseen[:memories], glyphs)
            paste(sheet, drawn[0], row, column, f"among {memories}\n{identified:.0%} identified")
            print(f"{store} among {memories} memories: {identified:.1%} identified")
    sheet.save("from_scratch.png")


if __name__ == "__main__":
    main()
