//! `read_image`. It is apart from the other file tools since it has to ask about the model.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_sdk::exec::fs;
use tenon_sdk::llm::models;
use tenon_sdk::messages::{Block, CallConfig, Image};
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool};

tenon_sdk::export_tools!(ReadImage);

/// Providers refuse more than 5 MiB of base64, and a refused picture would spoil every later request.
const MAX_BYTES: u64 = (5 << 20) / 4 * 3;
const MAX_SIDE: usize = 8000;

#[derive(Deserialize, JsonSchema)]
struct ReadImage {
    file_path: String,
}

impl Tool for ReadImage {
    const NAME: &str = "read_image";
    const DESCRIPTION: &str = "Look at a PNG, JPEG, WebP or GIF file.";
    const PARALLEL: bool = true;
    const READ_ONLY: bool = true;

    fn run(self, call: &Call) -> Result<Outcome> {
        let (session, shown) = (call.session()?, &self.file_path);
        require_vision(&session)?;
        let file = fs::read(&session, shown, 0, MAX_BYTES)?;
        let too_large =
            |limit: &str| Error::limit("FS_TOO_LARGE", format!("{shown} is over {limit}; scale a copy down"));
        if file.info.size > MAX_BYTES {
            return Err(too_large("3.75 MiB"));
        }
        let bytes = file.bytes.read(0, MAX_BYTES);
        let size = imagesize::blob_size(&bytes).ok().filter(|size| size.width > 0 && size.height > 0);
        let (Some(media_type), Some(size)) = (media_type(&bytes), size) else {
            return Err(Error::invalid(
                "FS_NOT_IMAGE",
                format!("{shown} is not a whole PNG, JPEG, WebP or GIF picture"),
            ));
        };
        if size.width.max(size.height) > MAX_SIDE {
            return Err(too_large("8000 pixels on a side"));
        }
        let caption = format!("{shown}: {media_type}, {} by {} pixels", size.width, size.height);
        let image = Image { attachment: session.attach(&file.bytes)?, media_type: media_type.into() };
        let meta = json!({ "path": file.path, "width": size.width, "height": size.height });
        Outcome::new(vec![Block::Text(caption), Block::Image(image)]).with_meta(&meta)
    }
}

/// By the bytes, since names lie. A file that was cut short has none.
fn media_type(bytes: &[u8]) -> Option<&'static str> {
    let has = |mark: &[u8]| bytes.windows(mark.len()).rev().any(|window| window == mark);
    match *bytes {
        [0x89, b'P', b'N', b'G', ..] if has(b"IEND") => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] if has(b"\xff\xd9") => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] if has(b"\0;") => Some("image/gif"),
        [b'R', b'I', b'F', b'F', a, b, c, d, b'W', b'E', b'B', b'P', ..] => {
            (u32::from_le_bytes([a, b, c, d]) as usize <= bytes.len() - 8).then_some("image/webp")
        }
        _ => None,
    }
}

fn require_vision(session: &Session) -> Result<()> {
    let logged: Value = session.last("request/header")?.map(|event| event.parse()).transpose()?.unwrap_or_default();
    let [provider, model] =
        ["provider", "model"].map(|key| logged["header"]["config"][key].as_str().unwrap_or_default().into());
    let config = CallConfig {
        provider,
        model,
        reasoning_effort: None,
        temperature: None,
        max_tokens: None,
        stop: Vec::new(),
        extra: None,
    };
    match models::resolve(&config)? {
        found if found.accepts_images => Ok(()),
        found => Err(Error::unavailable(
            "UNSUPPORTED_CONTENT",
            format!("the model {} cannot see pictures", found.config.model),
        )),
    }
}
