//! Checking and scaling pictures.

use std::io::Cursor;

use drover_host::files::{Contents, Lines, Page};
use drover_host::image::{ImageError, prepare};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, GenericImageView, ImageFormat, RgbImage};
use tokio_util::sync::CancellationToken;

use crate::scratch::Scratch;

fn encode(image: &DynamicImage, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    image.write_to(Cursor::new(&mut bytes), format).unwrap();
    bytes
}

#[test]
fn a_small_picture_is_known_by_its_content_and_keeps_its_bytes() {
    let scratch = Scratch::new();
    for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP] {
        let bytes = encode(&DynamicImage::new_rgb8(8, 8), format);
        let path = scratch.put("misnamed.gif", &bytes);
        let read = scratch.read(&path, Lines::default(), Page::Exact, &CancellationToken::new()).unwrap();
        let Contents::Picture(picture) = read else { panic!("{read:?}") };
        assert_eq!((picture.media_type, picture.bytes), (format.to_mime_type(), bytes));
    }
    assert_eq!(
        prepare(encode(&DynamicImage::new_rgb8(8, 8), ImageFormat::Gif)).unwrap().media_type,
        "image/png"
    );
}

#[test]
fn a_wide_picture_is_scaled_in_proportion() {
    for (size, expected) in [((12_000, 60), (2000, 10)), ((1, 9000), (1, 2000))] {
        let picture = prepare(encode(&DynamicImage::new_luma8(size.0, size.1), ImageFormat::Png)).unwrap();
        assert_eq!(image::load_from_memory(&picture.bytes).unwrap().dimensions(), expected);
    }
}

#[test]
fn a_heavy_picture_is_made_lighter() {
    let (width, height) = (1100, 1100);
    let mut noise = vec![0; width * height * 3];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    let mut bytes = Vec::new();
    let encoder =
        PngEncoder::new_with_quality(&mut bytes, CompressionType::Uncompressed, FilterType::NoFilter);
    RgbImage::from_raw(width as u32, height as u32, noise).unwrap().write_with_encoder(encoder).unwrap();
    assert!(bytes.len() > 3_500_000);
    let picture = prepare(bytes).unwrap();
    assert!(picture.media_type == "image/jpeg" && picture.bytes.len() < 3_500_000);
}

#[test]
fn what_cannot_be_decoded_is_refused() {
    let png = encode(&DynamicImage::new_rgb8(64, 64), ImageFormat::Png);
    assert!(matches!(prepare(png[..png.len() / 2].to_vec()), Err(ImageError::Damaged(_))));
    assert!(matches!(prepare(b"<svg/>".to_vec()), Err(ImageError::Unsupported)));

    // The header of a GIF can claim 65535 pixels each way.
    let mut gif = encode(&DynamicImage::new_rgb8(1, 1), ImageFormat::Gif);
    gif[6..10].fill(0xFF);
    assert!(matches!(prepare(gif), Err(ImageError::TooLarge)));
}
