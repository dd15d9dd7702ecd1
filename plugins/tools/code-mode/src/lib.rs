//! `run_code`. The engine is another plugin, so that offering this tool loads none of it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tenon_program::{Program, Tools, callable_tools};
use tenon_sdk::{Call, Outcome, Parcel, Registration, Result, Tool, tool, worker};

const EXTENSION: &str = "({ main, input, tools }) => { globalThis.tools = tools(input); return main(); }";

struct Plugin;
tenon_sdk::export_tools!(Plugin: worker => RunCode);

#[derive(Deserialize, JsonSchema)]
struct RunCode {
    /// The body of an async function.
    code: String,
    /// What the program does, in a few words for the user.
    #[expect(dead_code, reason = "front ends read it from the call")]
    description: String,
}

impl Tool for RunCode {
    const NAME: &str = "run_code";
    const DESCRIPTION: &str = "Run a TypeScript program that calls tools, as in `await tools.NAME({...})`. Use it to \
        loop, branch and filter, doing in one step what would take many. You see only what it prints with console.log \
        and what it returns, so keep that small.\n\
        - It starts afresh each time, and has no imports, files, network or Node APIs: only `tools`.\n\
        - A failed call throws a ToolCallError. What earlier calls changed stays changed.\n\
        - Await every call. Under Promise.all, calls marked parallel overlap, and others run in order.\n\n\
        {{declarations}}";

    /// It counts as read-only because each call that it makes is judged by itself.
    fn registration() -> Registration {
        let parameters = tool::schema::<Self>();
        let data =
            json!({ "description": Self::DESCRIPTION, "parameters": parameters, "readOnly": true, "runsCode": true });
        Registration::new(tool::KIND, Self::NAME, data)
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let (input, limits) = (callable_tools().into(), tenon_sdk::config()?);
        let mut tools = Tools::new(call, None)?;
        let ending = Program { body: &self.code, extension: EXTENSION, input, limits }.run(&mut tools);
        Ok(tools.complete(ending.into_outcome()))
    }
}

impl worker::Guest for Plugin {
    fn run(name: String, input: Parcel) -> Result<Parcel> {
        tenon_program::work(&name, &input)
    }
}
