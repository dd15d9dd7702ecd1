//! The agent's questions, which whichever front end is running puts to the user.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_sdk::user::questions;
use tenon_sdk::{Call, Error, Outcome, Result, Tool, tool};

tenon_sdk::export_tools!(Ask);

#[derive(Deserialize, JsonSchema)]
struct Ask {
    #[schemars(length(min = 1, max = 10))]
    questions: Vec<Question>,
}

#[derive(Deserialize, JsonSchema)]
struct Question {
    id: String,
    question: String,
    /// A title of a word or two.
    header: Option<String>,
    /// With the one that you recommend first. The user can always type another answer.
    #[schemars(length(max = 20))]
    options: Option<Vec<Choice>>,
    multi_select: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Choice {
    label: String,
    description: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Answers {
    answers: Vec<Answer>,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    id: String,
    selected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    custom: Option<String>,
}

impl Tool for Ask {
    const NAME: &str = "ask_user_question";
    const DESCRIPTION: &str = "Ask the user, and wait for the answers. Use it for choices that are theirs to make, not \
        for what you can look up. An empty answer means that they skipped the question.";
    const READ_ONLY: bool = true;

    fn output() -> Option<serde_json::Value> {
        Some(tool::schema::<Answers>())
    }

    fn run(self, call: &Call) -> Result<Outcome> {
        let session = call.session()?;
        if session.info().depth > 0 {
            return Err(Error::denied(
                "DELEGATED_CALLER",
                "a subagent cannot ask the user; put the question in your report",
            ));
        }
        if !are_distinct(self.questions.iter().map(|question| &question.id)) {
            return Err(Error::invalid("INVALID_ARGS", "give each question an id of its own"));
        }
        let asked = self.questions.into_iter().map(Question::checked).collect::<Result<Vec<_>>>()?;
        let nobody = "nobody can be asked here; take the most reasonable choice, and say which you took";
        let given = questions::consult(&session, &asked)?.ok_or_else(|| Error::unavailable("NO_USER", nobody))?;
        let answers = asked.into_iter().map(|question| {
            let answer = given.iter().find(|answer| answer.id == question.id).cloned();
            let (selected, custom) = answer.map(|answer| (answer.selected, answer.custom)).unwrap_or_default();
            Answer { id: question.id, selected, custom: custom.filter(|text| !text.trim().is_empty()) }
        });
        let answers = Answers { answers: answers.collect() };
        Outcome::text(serde_json::to_string(&answers)?).with_value(&answers)
    }
}

impl Question {
    fn checked(self) -> Result<questions::Question> {
        let Self { id, question: text, header, options, multi_select } = self;
        let options = options.unwrap_or_default();
        if text.trim().is_empty() || !are_distinct(options.iter().map(|option| &option.label)) {
            let message = format!("the question {id} needs a text, and each option a label of its own");
            return Err(Error::invalid("INVALID_ARGS", message));
        }
        let choices = options.into_iter().map(|Choice { label, description }| questions::Choice {
            label,
            description,
            extra: None,
        });
        let (choices, multi_select) = (choices.collect(), multi_select.unwrap_or_default());
        Ok(questions::Question { id, text, header, detail: None, choices, multi_select, extra: None })
    }
}

fn are_distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> bool {
    let mut seen = BTreeSet::new();
    names.all(|name| !name.trim().is_empty() && seen.insert(name))
}
