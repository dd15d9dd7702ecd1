use serde_json::json;
use tenon_sdk::llm::adapter;
use tenon_sdk::log::Request;
use tenon_sdk::messages::{Chunk, Delta, Finish, FinishReason, Source};
use tenon_sdk::streams::{self, Reply, ReplyWriter};
use tenon_sdk::{Entry, Parcel, Registration, Result, lifecycle, worker};

pub struct Echo;

impl lifecycle::Guest for Echo {
    fn activate(_config: String) -> Result<Vec<Registration>> {
        Ok(vec![Registration::new("llm/adapter", "my-plugin", json!({}))])
    }
}

impl adapter::Guest for Echo {
    /// Returns at once. The task in `run` writes the reply while the loop reads it.
    fn send(_adapter: &Entry, route: String, request: &Request) -> Result<Reply> {
        streams::produce_reply("answer", Parcel::text(route).with(request))
    }

    fn discover(_adapter: &Entry, _route: String) -> Result<Vec<String>> {
        Ok(vec![json!({ "id": "echo" }).to_string()])
    }
}

impl worker::Guest for Echo {
    fn run(_name: String, input: Parcel) -> Result<Parcel> {
        let (request, reply): (Request, ReplyWriter) = (input.get(0)?, input.last()?);
        // A real adapter would call `tenon_sdk::http::send` here, and translate what comes back.
        let said = request.messages(0, request.length()).into_iter().rfind(|message| message.source == Source::User);
        let text = said.map(|message| message.text()).unwrap_or_default();
        reply.write(&[Chunk::Text(Delta { index: 0, text })])?;
        reply.write(&[Chunk::Finish(Finish { reason: FinishReason::Stop, replay: None })])?;
        Ok(Parcel::empty())
    }
}

tenon_sdk::export!(Echo: lifecycle, llm::adapter, worker);
