//! Checks a picture, and scales it to a size that every provider accepts.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage};

const MAX_SIDE: u32 = 2000;
/// Base64 adds a third, and the strictest provider takes 5 MB.
const MAX_BYTES: usize = 3_500_000;
/// A small file can claim to be an enormous picture.
const MAX_DECODED_BYTES: u64 = 256 << 20;
const JPEG_QUALITIES: [u8; 4] = [85, 70, 50, 25];

/// An image that is ready to send.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Picture {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error("it is not a PNG, JPEG, GIF or WebP image; convert it to one of those")]
    Unsupported,
    #[error("the image is too large to decode; scale it down or crop it first")]
    TooLarge,
    #[error("the image is damaged ({0}); export it again")]
    Damaged(String),
}

impl From<image::ImageError> for ImageError {
    fn from(error: image::ImageError) -> Self {
        match error {
            image::ImageError::Limits(_) => Self::TooLarge,
            other => Self::Damaged(other.to_string()),
        }
    }
}

/// Whether a file that starts with these bytes claims to be an image that [`prepare`] takes.
pub fn is_image(start: &[u8]) -> bool {
    format(start).is_some()
}

/// Decodes the image to prove it sound. One that is already small and upright keeps its bytes.
pub fn prepare(bytes: Vec<u8>) -> Result<Picture, ImageError> {
    let format = format(&bytes).ok_or(ImageError::Unsupported)?;
    let (mut picture, orientation) = decode(&bytes, format)?;
    let oversized = picture.width().max(picture.height()) > MAX_SIDE;
    // Some providers refuse an animated GIF, so a GIF always becomes its first frame.
    let sendable = format != ImageFormat::Gif && orientation == Orientation::NoTransforms;
    if sendable && !oversized && bytes.len() < MAX_BYTES {
        return Ok(Picture { media_type: format.to_mime_type(), bytes });
    }
    if oversized {
        picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
    }
    picture.apply_orientation(orientation);

    // PNG keeps the text of a screenshot sharp; a photograph gains nothing from it.
    if format != ImageFormat::Jpeg {
        let mut bytes = Vec::new();
        picture.write_to(Cursor::new(&mut bytes), ImageFormat::Png)?;
        if bytes.len() < MAX_BYTES {
            return Ok(Picture { media_type: "image/png", bytes });
        }
    }
    let opaque = on_white(picture);
    for quality in JPEG_QUALITIES {
        let mut bytes = Vec::new();
        JpegEncoder::new_with_quality(&mut bytes, quality).encode_image(&opaque)?;
        if bytes.len() < MAX_BYTES {
            return Ok(Picture { media_type: "image/jpeg", bytes });
        }
    }
    Err(ImageError::TooLarge)
}

fn format(bytes: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

fn decode(bytes: &[u8], format: ImageFormat) -> Result<(DynamicImage, Orientation), ImageError> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    match decoder.total_bytes() {
        0 => return Err(ImageError::Damaged("it has no pixels".to_owned())),
        size if size > MAX_DECODED_BYTES => return Err(ImageError::TooLarge),
        _ => {}
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// JPEG has no transparency, and dropping it would turn dark text on a clear ground into solid black.
fn on_white(picture: DynamicImage) -> RgbImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8();
    }
    let picture = picture.into_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0;
        Rgb([red, green, blue].map(|level| 255 - (u16::from(255 - level) * u16::from(alpha) / 255) as u8))
    })
}
