// libtiff's own conversion to RGBA rounds differently from Pillow, drops some kinds of alpha and
// refuses some depths. So it decodes the samples, and they become colours here.
#include <lcms2.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "pipelines/error.h"
#include "pipelines/image/decoders.h"
#include "pipelines/image/tiff_file.h"

namespace extattn::image {
namespace {

using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint8_t;

struct Layout {
  uint16_t photometric;
  unsigned bits;
  bool is_signed;
  unsigned colours;  // the samples before any alpha
  PixelFormat format;

  [[nodiscard]] bool has_alpha() const {
    return format == PixelFormat::rgba || format == PixelFormat::premultiplied_rgba;
  }
};

[[noreturn]] void refuse(const std::string& what) {
  throw Error("cannot decode the TIFF: " + what + " not supported");
}

// What the sample after the colours means.
PixelFormat format_of(const TiffFile& tiff, unsigned colours) {
  if (tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == colours) return PixelFormat::rgbx;
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) {
    return PixelFormat::rgba;
  }
  if (kinds[0] == EXTRASAMPLE_UNSPECIFIED) return PixelFormat::rgbx;
  return kinds[0] == EXTRASAMPLE_ASSOCALPHA ? PixelFormat::premultiplied_rgba : PixelFormat::rgba;
}

Layout layout_of(const TiffFile& tiff, uint16_t photometric) {
  const unsigned bits = tiff.field<uint16_t>(TIFFTAG_BITSPERSAMPLE);
  const auto kind = tiff.field<uint16_t>(TIFFTAG_SAMPLEFORMAT);
  if (kind == SAMPLEFORMAT_IEEEFP) refuse("floating-point samples are");
  if (bits == 0 || bits > (photometric == PHOTOMETRIC_PALETTE ? 8U : 16U)) {
    refuse("samples of " + std::to_string(bits) + " bits are");
  }
  unsigned colours = 1;
  if (photometric == PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_CIELAB) colours = 3;
  if (photometric == PHOTOMETRIC_SEPARATED) colours = 4;
  if (tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) < colours) refuse("so few samples a pixel are");
  PixelFormat format = format_of(tiff, colours);
  if (photometric == PHOTOMETRIC_SEPARATED) {
    if (format != PixelFormat::rgbx) refuse("CMYK with transparency is");
    format = PixelFormat::inverted_cmyk;
  }
  return {photometric, bits, kind == SAMPLEFORMAT_INT, colours, format};
}

void read_sample(const TiffFile::Run& run, unsigned sample, const Layout& layout,
                 const Bitmap& pixels) {
  const unsigned bits = layout.bits;
  const auto copy = [&, from = run](auto level_at) {
    uint8_t* const to = pixels.at(from.x, from.y) + (sample < layout.colours ? sample : 3);
    const size_t first = sample - from.first_sample;
    for (size_t x = 0; x < from.pixels; ++x) {
      to[4 * x] = level_at(from.bytes, first + (x * from.samples));
    }
  };
  if (bits == 8) {
    copy([](const uint8_t* bytes, size_t at) { return bytes[at]; });
  } else if (bits == 16) {
    // libtiff has put these in the machine's order. A negative one is black.
    const uint8_t limit = layout.is_signed ? 127 : 255;
    copy([=](const uint8_t* bytes, size_t at) {
      return bytes[(2 * at) + 1] > limit ? 0 : bytes[(2 * at) + 1];
    });
  } else {
    const bool is_index = layout.photometric == PHOTOMETRIC_PALETTE && sample == 0;
    copy([=](const uint8_t* bytes, size_t at) {
      const unsigned value = packed_sample(bytes, at, bits);
      if (is_index) return value;
      return bits > 8 ? value >> (bits - 8) : value * 255 / ((1U << bits) - 1);
    });
  }
}

// Each pixel's samples as bytes, with any alpha in the last. An index is not scaled.
void read_samples(const TiffFile& tiff, const Layout& layout, const Bitmap& pixels) {
  const unsigned wanted = layout.colours + (layout.has_alpha() ? 1 : 0);
  tiff.for_each_run(wanted, [&](const TiffFile::Run& run) {
    const unsigned end = std::min(wanted, run.first_sample + run.samples);
    for (unsigned sample = run.first_sample; sample < end; ++sample)
      read_sample(run, sample, layout, pixels);
  });
}

// For one sample a pixel.
Palette palette_of(const TiffFile& tiff, const Layout& layout) {
  Palette palette{};
  if (layout.photometric != PHOTOMETRIC_PALETTE) {
    for (size_t level = 0; level < palette.size(); ++level) {
      palette[level].fill(layout.photometric == PHOTOMETRIC_MINISWHITE ? 255 - level : level);
    }
    return palette;
  }
  const uint16_t* red = nullptr;
  const uint16_t* green = nullptr;
  const uint16_t* blue = nullptr;
  if (TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    throw Error("the TIFF's palette is missing");
  }
  const auto high = [](uint16_t level) { return static_cast<uint8_t>(level >> 8); };
  for (size_t index = 0; index < size_t{1} << layout.bits; ++index) {
    palette[index] = {high(red[index]), high(green[index]), high(blue[index])};
  }
  return palette;
}

template <typename Change>
void change_each(const Bitmap& pixels, Change change) {
  uint8_t* const bytes = pixels.at(0, 0);
  const size_t count = pixels.width() * pixels.height();
  for (size_t index = 0; index < count; ++index) change(bytes + (4 * index));
}

void convert_lab(const Bitmap& pixels) {
  // TIFF's a and b are signed, and Little CMS's are offset.
  change_each(pixels, [](uint8_t* pixel) {
    pixel[1] ^= 0x80;
    pixel[2] ^= 0x80;
  });
  const auto lab = owned(cmsCreateLab2Profile(nullptr), cmsCloseProfile);
  const auto srgb = owned(cmsCreate_sRGBProfile(), cmsCloseProfile);
  const auto transform = owned(cmsCreateTransform(lab.get(), TYPE_LabV2_8 | EXTRA_SH(1), srgb.get(),
                                                  TYPE_RGBA_8, INTENT_PERCEPTUAL, 0),
                               cmsDeleteTransform);
  cmsDoTransform(transform.get(), pixels.at(0, 0), pixels.at(0, 0),
                 pixels.width() * pixels.height());
}

Bitmap read_plain(const TiffFile& tiff, const Layout& layout) {
  Bitmap pixels(tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH), tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH),
                layout.format);
  read_samples(tiff, layout, pixels);
  if (layout.colours == 1) {
    change_each(pixels, [palette = palette_of(tiff, layout)](uint8_t* pixel) {
      std::memcpy(pixel, palette[pixel[0]].data(), 3);
    });
  } else if (layout.photometric == PHOTOMETRIC_SEPARATED) {
    change_each(pixels, [](uint8_t* inks) {
      for (int ink = 0; ink < 4; ++ink) inks[ink] = ~inks[ink];
    });
  } else if (layout.photometric == PHOTOMETRIC_CIELAB) {
    convert_lab(pixels);
  }
  return pixels;
}

// YCbCr, which Pillow too leaves to libtiff, and the rarer colour spaces.
Bitmap read_converted(const TiffFile& tiff) {
  TIFFRGBAImage image{};
  std::array<char, 1024> message{};
  const int stop_on_error = 1;
  if (TIFFRGBAImageBegin(&image, tiff.get(), stop_on_error, message.data()) == 0) {
    throw Error(std::string("cannot decode the TIFF: ") + message.data());
  }
  const auto ender = owned(&image, TIFFRGBAImageEnd);
  // libtiff can flip but not turn, so it is asked to do neither.
  image.req_orientation = image.orientation;
  Bitmap pixels(image.width, image.height, PixelFormat::rgbx);
  auto* const words = reinterpret_cast<uint32_t*>(pixels.at(0, 0));
  TiffFile::require_whole(
      [&] { return TIFFRGBAImageGet(&image, words, image.width, image.height) != 0; });
  return pixels;
}

int orientation_of(const TiffFile& tiff) {
  if (uint16_t tag = 0; TIFFGetField(tiff.get(), TIFFTAG_ORIENTATION, &tag) != 0) return tag;
  uint32_t size = 0;
  const char* xmp = nullptr;
  TIFFGetField(tiff.get(), TIFFTAG_XMLPACKET, &size, &xmp);
  return xmp_orientation({xmp, size});
}

}  // namespace

// NOLINTNEXTLINE(misc-const-correctness): every decoder has this signature.
Decoded decode_tiff(InputFile& file) {
  const TiffFile tiff(file);
  const bool has_colour = tiff.field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL) >= 3;
  auto photometric = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC,
                                          has_colour ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISWHITE);
  if (photometric == PHOTOMETRIC_YCBCR && !has_colour) photometric = PHOTOMETRIC_MINISBLACK;
  constexpr std::array plain{PHOTOMETRIC_MINISWHITE, PHOTOMETRIC_MINISBLACK, PHOTOMETRIC_RGB,
                             PHOTOMETRIC_PALETTE,    PHOTOMETRIC_SEPARATED,  PHOTOMETRIC_CIELAB};
  const bool is_plain = std::ranges::count(plain, photometric) > 0;
  return {is_plain ? read_plain(tiff, layout_of(tiff, photometric)) : read_converted(tiff),
          orientation_of(tiff)};
}

}  // namespace extattn::image
