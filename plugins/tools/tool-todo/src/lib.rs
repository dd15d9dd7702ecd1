//! The agent's task list, which is its turn's last `todo/write` event.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tenon_sdk::{Call, Error, EventData, Outcome, Result, Tool};

const MAX_TODOS: usize = 200;

tenon_sdk::export_tools!(TodoWrite);

#[derive(Deserialize, Serialize, JsonSchema)]
struct TodoWrite {
    todos: Vec<Todo>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Todo {
    content: String,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

impl EventData for TodoWrite {
    const TYPE: &str = "todo/write";
}

impl Tool for TodoWrite {
    const NAME: &str = "todo_write";
    const DESCRIPTION: &str = "Replace the task list that the user sees. Use it for work of three or more steps, and \
        update it as you start and finish each.";
    const READ_ONLY: bool = true;

    fn run(mut self, call: &Call) -> Result<Outcome> {
        let invalid = |message: String| Err(Error::invalid("INVALID_ARGS", message));
        if self.todos.len() > MAX_TODOS {
            return invalid(format!("a list has at most {MAX_TODOS} tasks; group them"));
        }
        let mut seen = BTreeSet::new();
        for (index, todo) in self.todos.iter_mut().enumerate() {
            todo.content = todo.content.trim().into();
            if todo.content.is_empty() || !seen.insert(todo.content.clone()) {
                return invalid(format!("task {} is blank or repeats another; give each its own content", index + 1));
            }
        }
        call.session()?.record(&self)?;
        let [pending, active, completed] = [Status::Pending, Status::InProgress, Status::Completed]
            .map(|status| self.todos.iter().filter(|todo| todo.status == status).count());
        Ok(format!("{completed} completed, {active} in progress, {pending} pending").into())
    }
}
