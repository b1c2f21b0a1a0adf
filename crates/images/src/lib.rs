//! Makes images fit for language models. This is a crate of its own so that a build can leave the
//! decoders out, or optimize only them.

use std::error::Error;
use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage, Rgba};

/// Providers scale a longer side down themselves, or refuse it.
const MAX_SIDE: u32 = 1568;
const MAX_BYTES: usize = 512 << 10;
const MAX_DECODED_BYTES: u64 = 256 << 20;
const QUALITY: u8 = 80;

/// Returns `bytes` as an upright JPEG of at most 1,568 pixels a side, or `None` if they are a small
/// JPEG or PNG that every provider takes as it is. This blocks.
///
/// # Errors
///
/// Fails if the image is damaged, is not a GIF, JPEG, PNG or WebP, or takes more than 256 MiB.
pub fn fit(bytes: &[u8]) -> Result<Option<Vec<u8>>, Box<dyn Error + Send + Sync>> {
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    let is_common = matches!(reader.format(), Some(ImageFormat::Jpeg | ImageFormat::Png));
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let is_large = width.max(height) > MAX_SIDE;
    let orientation = decoder.orientation()?;
    let is_upright = orientation == Orientation::NoTransforms;
    if is_common && is_upright && !is_large && bytes.len() <= MAX_BYTES {
        return Ok(None);
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    limits.reserve(decoder.total_bytes())?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    if is_large {
        image = image.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    image.apply_orientation(orientation);
    let mut jpeg = Vec::new();
    JpegEncoder::new_with_quality(&mut jpeg, QUALITY).encode_image(&on_white(image))?;
    Ok(Some(jpeg))
}

/// A JPEG has no transparency, and what is drawn on none is mostly dark.
fn on_white(image: DynamicImage) -> RgbImage {
    if !image.color().has_alpha() {
        return image.into_rgb8();
    }
    let image = image.into_rgba8();
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let Rgba([red, green, blue, alpha]) = *image.get_pixel(x, y);
        let blend = |value: u8| 255 - (u16::from(255 - value) * u16::from(alpha) / 255) as u8;
        Rgb([red, green, blue].map(blend))
    })
}

#[cfg(test)]
mod tests {
    use image::RgbaImage;

    use super::*;

    fn blank(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        RgbaImage::new(width, height).write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    }

    fn fitted(bytes: &[u8]) -> RgbImage {
        let jpeg = fit(bytes).unwrap().unwrap();
        image::load_from_memory_with_format(&jpeg, ImageFormat::Jpeg).unwrap().into_rgb8()
    }

    #[test]
    fn only_a_large_or_an_uncommon_image_is_changed() {
        assert_eq!(fit(&blank(1568, 4, ImageFormat::Png)).unwrap(), None);
        let tall = fitted(&blank(12, 9408, ImageFormat::Png));
        assert_eq!((tall.dimensions(), tall[(0, 0)]), ((2, 1568), Rgb([255; 3])));
        for format in [ImageFormat::Gif, ImageFormat::WebP] {
            assert_eq!(fitted(&blank(3, 2, format)).dimensions(), (3, 2));
        }
    }

    #[test]
    fn a_photo_that_was_taken_sideways_is_turned() {
        let jpeg = fit(&blank(3, 2, ImageFormat::Gif)).unwrap().unwrap();
        let exif = b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        assert_eq!(fitted(&[&jpeg[..2], exif, &jpeg[2..]].concat()).dimensions(), (2, 3));
    }

    #[test]
    fn a_damaged_image_and_one_that_claims_to_be_vast_are_refused() {
        assert!(fit(b"\x89PNG\r\n\x1a\nrubbish").is_err());
        let mut vast = blank(1, 1, ImageFormat::Gif);
        vast[6..10].fill(0xff);
        assert!(fit(&vast).is_err());
    }
}
