//! Fetches an embedding model from Hugging Face, or from the mirror that `HF_ENDPOINT` names.

use std::fs;
use std::path::{Path, PathBuf};

use drover_embed::{Card, DATA_FILES, Model};
use drover_engine::Options;
use drover_model::Downloader;
use url::Url;

const HUB: &str = "https://huggingface.co";
const MODELS: &str = "models";
const LARGEST_MB: usize = 1500;
const MAX_REDIRECTS: usize = 5;

/// Where the model `name` is kept.
///
/// # Errors
/// It is not the name of a model.
pub fn model_folder(name: &str, home: &Path) -> Result<PathBuf, String> {
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match name.split_once('/') {
        Some((owner, model)) if is_plain(owner) && is_plain(model) => {
            Ok(home.join(MODELS).join(owner).join(model))
        }
        _ => Err(format!("{name:?} is not a name such as sentence-transformers/all-MiniLM-L6-v2")),
    }
}

/// Gives the model's folder. An earlier copy stays until the new one is whole and known to load.
/// `fetching` hears of each large file.
///
/// # Errors
/// What is wrong with the name, the hub or the model.
pub async fn fetch_model(name: &str, options: &Options, fetching: impl Fn(&Url)) -> Result<PathBuf, String> {
    let folder = model_folder(name, &options.home)?;
    let hub = (options.env)("HF_ENDPOINT").filter(|hub| !hub.trim().is_empty()).unwrap_or_else(|| HUB.into());
    let base = Url::parse(&format!("{}/{name}/resolve/main/", hub.trim().trim_end_matches('/')));
    let base = base.ok().filter(|base| matches!(base.scheme(), "http" | "https"));
    let base = base.ok_or("HF_ENDPOINT is not an address such as https://huggingface.co")?;
    let (downloader, shelf) = (Downloader::default(), options.home.join(MODELS));
    let unwritable = |error| format!("cannot write in {}: {error}", shelf.display());
    fs::create_dir_all(&shelf).map_err(unwritable)?;
    let draft = tempfile::tempdir_in(&shelf).map_err(unwritable)?;
    let copy = async |file: &str, is_required: bool| {
        let url = base.join(file).map_err(|error| error.to_string())?;
        if DATA_FILES.contains(&file) {
            fetching(&url);
        }
        match download(&downloader, url).await? {
            (200, bytes) => {
                let path = draft.path().join(file);
                let parent = fs::create_dir_all(path.parent().unwrap_or(&path));
                parent.and_then(|()| fs::write(&path, bytes)).map_err(unwritable)
            }
            (404, _) if !is_required => Ok(()),
            (status @ (401 | 403 | 404), _) => Err(format!(
                "the hub does not give its {file} (HTTP {status}). Check the name, and that it is public"
            )),
            (status, _) => Err(format!("the hub answers HTTP {status} for its {file}. Try again later")),
        }
    };
    for (place, file) in Card::FILES.into_iter().enumerate() {
        copy(file, place == 0).await?;
    }
    // The wrong kind of model is refused before its weights are fetched.
    Card::read(draft.path())?;
    for file in DATA_FILES {
        copy(file, true).await?;
    }
    Model::open(draft.path())?;
    // If the old copy cannot be removed, the rename says so.
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.parent().unwrap_or(&shelf)).map_err(unwritable)?;
    fs::rename(draft.path(), &folder).map_err(unwritable)?;
    Ok(folder)
}

/// The status and the body. The hub keeps large files on other hosts, and no credential is sent to any.
async fn download(downloader: &Downloader, mut url: Url) -> Result<(u16, Vec<u8>), String> {
    for _ in 0..=MAX_REDIRECTS {
        let reply = downloader.get(&url, &[], LARGEST_MB * 1_000_000).await?;
        match reply.location {
            None if reply.cut => return Err(format!("it has a file of over {LARGEST_MB} MB")),
            None => return Ok((reply.status, reply.body)),
            Some(location) => {
                let next =
                    url.join(&location).ok().filter(|next| ["https", url.scheme()].contains(&next.scheme()));
                url = next.ok_or("the hub redirects to an address that is not secure")?;
            }
        }
    }
    Err("the hub redirects without end".into())
}
