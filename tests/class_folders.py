"""Folders as people have them, which the command and the trainer must read alike."""

import shutil

from paths import CAT

LABELS = ["cat", "crème brûlée", "T-shirt/top", "tabby, tabby cat", "Straße", "B", "12"]

# A folder's name, and the label that it means.
SPELLINGS = {
    "Cat": "cat",
    "cat ": "cat",
    "CRE\u0300ME_BRU\u0302LE\u0301E": "crème brûlée",  # accents apart, as macOS stores them
    "tshirt_top": "T-shirt/top",
    "Tabby-Cat": "tabby, tabby cat",
    "STRASSE": "Straße",
}

# Labels, a folder's name, and the words of its refusal.
REFUSALS = [
    (LABELS, "cats", "no class of this name"),
    (LABELS, "B-", "no class of this name"),
    (LABELS, "1-2", "no class of this name"),
    (["cat", "CAT", *"cdefg"], "Cat", 'ambiguous: it could be the class "CAT" or "cat"'),
    (["a, x", "b, x", *"cdefg"], "x", 'ambiguous: it could be the class "a, x" or "b, x"'),
]

LITTER = [
    "__MACOSX/cat/1.png",
    "._1.png",
    ".ipynb_checkpoints/1-checkpoint.png",
    "@eaDir/1.png/SYNOPHOTO_THUMB_M.jpg",
    "#recycle/1.png",
    "$RECYCLE.BIN/1.png",
    "Thumbs.db",
    "desktop.ini",
    "1.png:Zone.Identifier",
]


def put_cats(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CAT, folder / name)
    return folder


def littered(folder):
    """One image that counts in each of SPELLINGS."""
    put_cats(folder, LITTER)
    for name in SPELLINGS:
        put_cats(folder / name, ["1.png", *LITTER])
    (folder / "Cat" / "up").symlink_to(folder)
    (folder / "notes").mkdir()
    (folder / "notes" / "source.txt").write_text("no image")
    (folder / "B").mkdir()
    return folder
