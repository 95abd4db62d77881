"""Image files of many kinds. Each generator yields names and bytes."""

import copy
import io
import itertools
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import png
import tifffile
from PIL import Image, PngImagePlugin

from paths import CAT

pillow_heif.register_heif_opener()

FIXTURES = Path(__file__).parent / "fixtures"
PHOTO = Image.open(CAT).convert("RGB").resize((90, 60))
PHOTO.info.clear()
GREY = PHOTO.convert("L")
ALPHA = Image.linear_gradient("L").resize(PHOTO.size)
RGBA = Image.merge("RGBA", [*PHOTO.split(), ALPHA])
GREY_ALPHA = Image.merge("LA", [GREY, ALPHA])
CMYK = Image.merge("CMYK", RGBA.split())
LATER_FRAMES = {"save_all": True, "append_images": [PHOTO.rotate(180)]}


def on_white(image):
    image = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def encoded(image, kind, **options):
    file = io.BytesIO()
    # Saving leaves its settings on an image, and on those that follow it.
    image.copy().save(file, kind, **copy.deepcopy(options))
    return file.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def xmp_with(orientation):
    return f'<rdf:Description tiff:Orientation="{orientation}"/>'.encode()


def noise(bits, *shape):
    samples = np.random.default_rng(bits).integers(0, 2**bits, (21, 37, *shape))
    return samples.astype(np.uint16 if bits > 8 else np.uint8)


def bmp(bits, data, header=40, compression=0, palette=(), masks=(), size=(37, 21)):
    if header == 12:
        info = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        info = struct.pack("<IiiHHI12xI4x", header, *size, 1, bits, compression, len(palette))
        info += struct.pack(f"<{len(masks)}I", *masks)[: max(header - 40, 12)]
    info = info.ljust(header, b"\0")
    info += b"".join(bytes(colour).ljust(3 if header == 12 else 4, b"\0") for colour in palette)
    return b"BM" + struct.pack("<8xI", 14 + len(info)) + info + data


def bmp_files():
    random = np.random.default_rng(0)
    data, colours = random.bytes(37 * 21 * 4), random.integers(0, 256, (256, 3), np.uint8)
    for bits, header in itertools.product((1, 4, 8, 16, 24, 32), (12, 40, 64, 108, 124)):
        palette = colours[: 2**bits if bits <= 8 else 0]
        yield f"{bits}-bits-header-{header}", bmp(bits, data, header, palette=palette)
    yield "top-down", bmp(24, data, size=(37, -21))
    yield "short-palette", bmp(8, data, palette=colours[:100])
    yield "last-line-not-padded", bmp(24, data[: 112 * 21 - 1])
    layouts = [(16, 0xF800, 0x7E0, 0x1F, 0), (16, 0x7C00, 0x3E0, 0x1F, 0x8000)]
    layouts += [(32, 0xFF0000, 0xFF00, 0xFF, alpha) for alpha in (0, 0xFF000000)]
    layouts += [(32, 0xFF000000, 0xFF0000, 0xFF00, alpha) for alpha in (0, 0xFF)]
    for (bits, *masks), header in itertools.product(layouts, (40, 52, 56, 124)):
        yield (
            f"masks-{masks[0]:x}-{masks[3]:x}-header-{header}",
            bmp(bits, data, header, 3, (), masks),
        )
    yield "rgba", bmp(32, data, 124, 3, masks=(0xFF, 0xFF00, 0xFF0000, 0xFF000000))
    for bits, compression in ((8, 1), (4, 2)):
        listed = b"\0\5" + data[: 6 if bits == 8 else 4]
        line, short, skip = b"\x20\x5a" + listed + b"\0\0", b"\3\x17\0\0", b"\0\2\4\2\2\x33\0\0"
        runs = line * 9 + short + skip + line * 8 + b"\0\1"
        yield f"runs-{bits}", bmp(bits, runs, 40, compression, colours[: 2**bits])


def png_of(samples, bits, **options):
    file, (height, width) = io.BytesIO(), samples.shape[:2]
    writer = png.Writer(width, height, bitdepth=bits, **options)
    writer.write(file, samples.reshape(height, -1).tolist())
    return file.getvalue()


def png_files():
    for bits, interlace in itertools.product((1, 2, 4, 8), (False, True)):
        palette = [tuple(colour) for colour in noise(8, 4).reshape(-1, 4)[: 2**bits].tolist()]
        yield f"grey-{bits}-{interlace}", png_of(noise(bits), bits, interlace=interlace)
        yield f"palette-{bits}-{interlace}", png_of(noise(bits), bits, palette=palette)
    for bits, channels in itertools.product((8, 16), (2, 3, 4)):
        options = {"greyscale": channels == 2, "alpha": channels != 3}
        yield f"{channels}-by-{bits}", png_of(noise(bits, channels), bits, **options)
    yield "black", encoded(Image.new("RGB", (9, 9)), "PNG")
    yield "black-interlaced", png_of(noise(2) * 0, 2, interlace=True)
    whole = encoded(PHOTO, "PNG")
    for cut in (1, 6, 12):
        yield f"last-chunk-less-{cut}", whole[:-cut]
    yield "zeros-for-last-chunk", whole[:-12] + bytes(40)
    yield "more-after-last-chunk", whole + b"a video follows"
    yield "bad-sum-after-pixels", whole[:-12] + chunk(b"tEXt", b"a\0b")[:-1] + b"x" + whole[-12:]
    head, tail = encoded(PHOTO.quantize(16), "PNG").split(b"IDAT")
    alphas = chunk(b"tRNS", bytes(range(0, 250, 5)))
    yield "more-alphas-than-colours", head[:-4] + alphas + head[-4:] + b"IDAT" + tail
    yield "animated", encoded(RGBA, "PNG", **LATER_FRAMES)
    yield "animated-with-a-cover", encoded(PHOTO, "PNG", default_image=True, **LATER_FRAMES)


def tiff_of(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def tiff_files():
    images = [PHOTO, GREY, RGBA, GREY_ALPHA, CMYK, PHOTO.quantize(), PHOTO.convert("1")]
    images += [RGBA.quantize().convert("PA"), PHOTO.convert("RGBX")]
    for image, name in itertools.product(images, ("raw", "tiff_lzw", "packbits", "zstd")):
        yield f"{image.mode}-{name}", encoded(image, "TIFF", compression=name)
    for image in (PHOTO, GREY, CMYK, PHOTO.convert("YCbCr")):
        yield f"{image.mode}-jpeg", encoded(image, "TIFF", compression="jpeg", strip_size=4000)
    yield "YCbCr-lzw", encoded(PHOTO.convert("YCbCr"), "TIFF", compression="tiff_lzw")
    for name in ("group3", "group4", "tiff_ccitt"):
        yield name, encoded(PHOTO.convert("1"), "TIFF", compression=name)
    yield "Lab", encoded(PHOTO.convert("LAB"), "TIFF")
    yield "pages", encoded(PHOTO, "TIFF", compression="tiff_lzw", **LATER_FRAMES)
    yield "zero-is-white", tiff_of(noise(8), photometric="miniswhite")
    yield "palette", tiff_of(noise(8), colormap=noise(16).reshape(3, -1)[:, :256])
    kinds = ("rgb", 3), ("rgb", 4), ("separated", 4)
    layouts = {}, {"tile": (16, 16)}, {"byteorder": ">", "compression": "zlib", "predictor": True}
    for (kind, channels), bits, layout in itertools.product(kinds, (8, 16), layouts):
        samples = noise(bits, channels)
        yield f"{kind}-{channels}-by-{bits}-{layout}", tiff_of(samples, photometric=kind, **layout)


def jpeg_files():
    for image, progressive in itertools.product((PHOTO, GREY, CMYK), (False, True)):
        for blocks in (0, 2):
            options = {"progressive": progressive, "restart_marker_blocks": blocks}
            yield f"{image.mode}-{options}", encoded(image, "JPEG", **options)
    for subsampling in (0, 1):
        yield f"subsampling-{subsampling}", encoded(PHOTO, "JPEG", subsampling=subsampling)
    inks = encoded(CMYK, "JPEG")
    transform = inks.index(b"Adobe") + 11
    yield "YCCK", inks[:transform] + b"\2" + inks[transform + 1 :]
    yield "CMYK-not-from-Adobe", inks.replace(b"Adobe", b"Other")
    yield "RGB", encoded(PHOTO, "JPEG", keep_rgb=True)
    yield "MPO", encoded(PHOTO, "MPO", **LATER_FRAMES)
    whole = encoded(PHOTO, "JPEG")
    yield "video-follows", whole + b"a video \xff\xd8 follows" * 99
    yield "stray-bytes", whole.replace(b"\xff\xdb", b"stray\xff\xdb", 1)
    yield "padded", whole[:-2] + bytes(30) + b"\xff\xff\xff\xd9"
    yield "thumbnail", encoded(PHOTO, "JPEG", exif=b"Exif\0\0" + encoded(GREY, "JPEG"))


def gif_files():
    for image, interlace in itertools.product((PHOTO, GREY, RGBA), (False, True)):
        yield f"{image.mode}-{interlace}", encoded(image, "GIF", interlace=interlace)
    yield "animated", encoded(PHOTO, "GIF", comment="a cat", loop=0, **LATER_FRAMES)
    yield "later-frame-cut", encoded(PHOTO, "GIF", **LATER_FRAMES)[:-500]
    yield "own-palette", encoded(PHOTO.quantize(5), "GIF", include_color_table=True)
    for name, options in (("opaque", {}), ("clear", {"transparency": 3})):
        whole = encoded(PHOTO.quantize(), "GIF", **options)
        place = b"," + struct.pack("<4H", 0, 0, *PHOTO.size)
        moved = whole.replace(place, b"," + struct.pack("<4H", 7, 3, *PHOTO.size))
        yield f"{name}-past-the-screen", moved
        yield f"{name}-inside-the-screen", moved[:6] + struct.pack("<HH", 120, 80) + moved[10:]
        yield f"{name}-stray-byte", whole.replace(place, b"\0" + place)
        yield f"{name}-no-ending", whole[:-2]


def webp_files():
    framed = Image.new("RGBA", (120, 80))
    framed.paste(RGBA, (10, 6))
    for image, lossless in itertools.product((PHOTO, RGBA, framed), (False, True)):
        name, frames = f"{image.mode}-{image.width}-{lossless}", [image.rotate(180)]
        yield name, encoded(image, "WEBP", lossless=lossless)
        yield f"{name}-animated", encoded(image, "WEBP", lossless=lossless, append_images=frames)
    yield "one-pixel", encoded(Image.new("RGB", (1, 1)), "WEBP", lossless=True)


def avif_files():
    for image in (PHOTO, RGBA, GREY, PHOTO.resize((45, 31))):
        yield f"{image.mode}-{image.width}", encoded(image, "AVIF", speed=10)
    for options in ({"subsampling": "4:4:4"}, {"subsampling": "4:2:2"}, {"range": "limited"}):
        yield str(options), encoded(PHOTO, "AVIF", speed=10, **options)
    yield "premultiplied", encoded(RGBA, "AVIF", speed=10, alpha_premultiplied=True)
    yield "animated", encoded(PHOTO, "AVIF", speed=10, **LATER_FRAMES)
    for path in sorted(FIXTURES.glob("avif/*")):  # from avifenc, as Pillow cannot write them
        yield path.name, path.read_bytes()


def heic_of(image, **options):
    return encoded(image, "HEIF", quality=90, enc_params={"preset": "ultrafast"}, **options)


def heic_files():
    for image in (PHOTO, RGBA, GREY, PHOTO.resize((45, 31)), RGBA.convert("RGBa")):
        yield f"{image.mode}-{image.width}", heic_of(image)
    for options in ({"chroma": 444}, {"chroma": 422}, {"matrix_coefficients": 1}):
        yield str(options), heic_of(PHOTO, **options)
    yield "limited", heic_of(PHOTO, full_range_flag=0)
    yield "grid", heic_of(PHOTO.resize((150, 100)), tile_size=64)
    yield "no-colour-box", heic_of(PHOTO, save_nclx_profile=False)
    yield "burst", heic_of(PHOTO, **LATER_FRAMES)
    yield "XMP-is-not-heeded", heic_of(PHOTO, xmp=xmp_with(6))
    for orientation in range(2, 9):
        yield f"turned-{orientation}", heic_of(PHOTO, exif=exif_with(orientation).tobytes())
    for image, mode in ((PHOTO, "RGB;16"), (RGBA, "RGBA;16")):
        file, deep = io.BytesIO(), np.asarray(image) * np.uint16(257)
        pillow_heif.from_bytes(mode, image.size, deep.tobytes()).save(file, quality=90)
        yield f"{image.mode}-10-bits", file.getvalue()


def turned_files():
    kinds = "JPEG", "PNG", "WEBP", "TIFF", "AVIF"
    for kind, orientation in itertools.product(kinds, range(2, 9)):
        yield f"{kind}-{orientation}", encoded(PHOTO, kind, exif=exif_with(orientation), speed=10)
    yield "TIFF-compressed", encoded(PHOTO, "TIFF", exif=exif_with(6), compression="tiff_lzw")
    other_tag = Image.Exif()
    other_tag[0x010F] = "a maker"
    blocks = {"none": b"", "upright": exif_with(1), "silent": other_tag}
    for kind, (name, exif) in itertools.product(("JPEG", "WEBP"), blocks.items()):
        yield f"{kind}-XMP-EXIF-{name}", encoded(PHOTO, kind, xmp=xmp_with(6), exif=exif)
    yield "XMP-element", encoded(PHOTO, "JPEG", xmp=b"<tiff:Orientation>8</tiff:Orientation>")
    yield "AVIF-XMP", encoded(PHOTO, "AVIF", xmp=xmp_with(6), speed=10)
    yield "TIFF-XMP", encoded(PHOTO, "TIFF", tiffinfo={700: xmp_with(6)})
    for kind, value in ((4, (6,)), (8, (6 << 16,)), (5, (26, 0, 12, 2))):
        exif = b"Exif\0\0MM\0*" + struct.pack(f">IHHHI{len(value)}I4x", 8, 1, 274, kind, 1, *value)
        yield f"EXIF-type-{kind}", encoded(PHOTO, "JPEG", exif=exif)
    exif = exif_with(6).tobytes()
    texts = {
        "XML:com.adobe.xmp": xmp_with(6),
        "Raw profile type exif": f"\nexif\n9\n{exif.hex()}\n",
    }
    adders = PngImagePlugin.PngInfo.add_text, PngImagePlugin.PngInfo.add_itxt
    for (key, text), add, packed in itertools.product(texts.items(), adders, (False, True)):
        add(info := PngImagePlugin.PngInfo(), key, text, zip=packed)
        yield f"PNG-{key}-{add.__name__}-{packed}", encoded(PHOTO, "PNG", pnginfo=info)
    yield "PNG-EXIF-last", encoded(PHOTO, "PNG")[:-12] + chunk(b"eXIf", exif[6:])


def misread_files():
    """Pillow alone gets these wrong, so each comes with its true pixels."""
    deep = noise(16)
    high = Image.fromarray((deep >> 8).astype(np.uint8))
    yield "grey16.png", png_of(deep, 16), high
    yield "grey16.tif", tiff_of(deep), high
    yield "big-endian.tif", tiff_of(deep, byteorder=">"), high
    yield "white16.tif", tiff_of(~deep, photometric="miniswhite"), high
    signed = deep.view(np.int16)
    yield "signed.tif", tiff_of(signed), Image.fromarray((signed.clip(0) >> 8).astype(np.uint8))
    for bits, shape in [*itertools.product((1, 2, 4, 8, 16), [()]), (8, (3,)), (16, (3,))]:
        samples = noise(bits, *shape)
        samples[1, 1], key = samples[0, 0] ^ 1, samples[0, 0].tolist()
        want = samples >> 8 if bits == 16 else samples * (255 // (2**bits - 1))
        want[(samples == key).reshape(21, 37, -1).all(axis=2)] = 255
        data = png_of(samples, bits, greyscale=not shape, transparent=key)
        yield f"key-{bits}-{shape}.png", data, Image.fromarray(want.astype(np.uint8))
    for image, scale in itertools.product((PHOTO, RGBA), (np.uint8(1), np.uint16(257))):
        planes = np.moveaxis(np.asarray(image) * scale, 2, 0)
        data = tiff_of(planes, photometric="rgb", planarconfig="separate")
        yield f"planes-{image.mode}-{scale}.tif", data, image
    for image in (GREY, RGBA):
        data = encoded(image, "TIFF", exif=exif_with(6))
        yield f"on-its-side-{image.mode}.tif", data, image.rotate(-90, expand=True)
    premultiplied = np.asarray(RGBA.convert("RGBa"))
    yield "premultiplied.tif", tiff_of(premultiplied, extrasamples=["assocalpha"]), RGBA
    premultiplied = np.asarray(GREY_ALPHA.convert("La"))
    data = tiff_of(premultiplied, photometric="minisblack", extrasamples=["assocalpha"])
    yield "premultiplied-grey.tif", data, GREY_ALPHA
    yield "bad-EXIF.webp", encoded(PHOTO, "WEBP", lossless=True, exif=b"nonsense"), PHOTO
    two_colours = Image.fromarray(noise(1))
    two_colours.putpalette([0, 0, 0, 255, 255, 255])
    yield "two-colours.bmp", encoded(two_colours, "BMP"), two_colours


def spoilt(data, at, replacement):
    return data[:at] + replacement + data[at + len(replacement) :]


def damaged_files():
    for kind in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "HEIF"):
        whole = encoded(PHOTO, kind)
        for kept in (len(whole) // 2, len(whole) - 20):
            yield f"{kind}-cut-at-{kept}", whole[:kept]
    for options in ({}, {"progressive": True}, {"restart_marker_blocks": 2}):
        whole = encoded(PHOTO, "JPEG", **options)
        yield f"closed-early-{options}", whole[:-40] + b"\xff\xd9"
    yield "restart-lost", whole.replace(b"\xff\xd3", b"\xff\xd4")
    restart = whole.index(b"\xff\xd3")
    yield "gap-before-restart", whole[: restart - 9] + whole[restart:]
    yield "closed-at-a-restart", whole[:restart] + b"\xff\xd9"
    whole = encoded(PHOTO, "JPEG", progressive=True)
    yield "unknown-code", spoilt(whole, len(whole) - 300, b"\xff\0\xfe" * 3)
    whole = encoded(PHOTO, "GIF")
    yield "undefined-GIF-code", spoilt(whole, 850, b"\xff" * 3)
    whole = encoded(PHOTO, "PNG")
    yield "pixel-sum", spoilt(whole, len(whole) - 14, b"xx")
    yield "rows-missing", whole[:33] + chunk(b"IDAT", zlib.compress(b"\1" * 271 * 30)) + whole[-12:]
    yield "cut-in-EXIF", whole[:-12] + chunk(b"eXIf", exif_with(6).tobytes()[6:])[:-9]
    whole = encoded(RGBA.quantize(), "PNG")
    yield "transparency-sum", spoilt(whole, whole.index(b"tRNS") + 9, b"xx")
    yield "no-palette", whole[:33] + whole[whole.index(b"IDAT") - 4 :]
    yield "odd-TIFF", (FIXTURES / "odd" / "damaged-jpeg-inside.tif").read_bytes()
    yield "runs-end-early", bmp(8, b"\x25\1\0\0\0\1", 40, 1, [(1, 2, 3), (4, 5, 6)])
    lines = PHOTO.convert("1")
    for name, image in (("jpeg", PHOTO), ("group4", lines), ("group3", lines)):
        whole = encoded(image, "TIFF", compression=name)
        yield f"{name}-TIFF", spoilt(whole, 300, b"\xff\xd9" + bytes(9))
    for name in ("tiff_lzw", "tiff_adobe_deflate", "packbits"):
        yield f"{name}-TIFF", spoilt(encoded(PHOTO, "TIFF", compression=name), 900, b"\xff" * 300)
