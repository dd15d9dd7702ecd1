//! `read_image`. It is apart from the other file tools since it has to ask about the model.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tenon_picture::{MAX_BYTES, Picture, examine};
use tenon_sdk::exec::fs;
use tenon_sdk::llm::models;
use tenon_sdk::messages::{Block, CallConfig, Image};
use tenon_sdk::{Call, Error, Outcome, Result, Session, Tool};

tenon_sdk::export_tools!(ReadImage);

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
        let Picture { media_type, width, height } = examine(&file.bytes.read(0, MAX_BYTES), file.info.size, shown)?;
        let caption = format!("{shown}: {media_type}, {width} by {height} pixels");
        let image = Image { attachment: session.attach(&file.bytes)?, media_type: media_type.into(), extra: None };
        let meta = json!({ "path": file.path, "width": width, "height": height });
        Outcome::new(vec![Block::Text(caption), Block::Image(image)]).with_meta(&meta)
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
