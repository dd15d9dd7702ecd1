//! `tenon session rewind`.

use serde_json::json;
use tenon_sdk::exec::rewind::{self, Restoration};
use tenon_sdk::stdio::{self, StandardStream};
use tenon_sdk::{Result, sessions};

use crate::output::{self, complain, count, note, print};
use crate::{FAILED, Options};

pub fn run(options: &Options) -> Result<u8> {
    let session = sessions::open(&options.id)?;
    let plan = rewind::plan(&session, options.to)?;
    if !options.json {
        plan.files.iter().try_for_each(|file| print(&file.diff))?;
    }
    for Restoration { path, conflict, problem, .. } in &plan.files {
        match problem {
            Some(problem) => note(&format!("{path} cannot be put back: {problem}")),
            None if *conflict => note(&format!("{path} was also changed by a command or by someone else")),
            None => {}
        }
    }
    note("Only what the file tools changed is put back. What commands did is not undone.");
    if options.dry_run {
        return if options.json { output::json(&json!({ "files": plan.files })).map(|()| 0) } else { Ok(0) };
    }
    if options.conflicts.is_none() && plan.files.iter().any(|file| file.conflict) {
        return Err(
            "nothing was changed, as other changes would be lost; pass `--conflicts keep` or `--conflicts overwrite`"
                .into(),
        );
    }
    if !options.yes && stdio::is_terminal(StandardStream::Stdin) {
        stdio::stderr().write(b"Rewind? [y/N] ")?;
        if !stdio::stdin().read_line(1024)?.trim_ascii().first().is_some_and(|key| key.eq_ignore_ascii_case(&b'y')) {
            return Err("nothing was changed".into());
        }
    }

    let overwrite = options.conflicts.as_deref() == Some("overwrite");
    let rewound = rewind::apply(&session, options.to, &plan.state, overwrite)?;
    let mut code = 0;
    for file in rewound.files.iter().filter(|file| overwrite || !file.conflict) {
        if let Some(problem) = &file.problem {
            complain(&format!("{} was not put back: {problem}", file.path));
            code = FAILED;
        }
    }
    if options.json {
        return output::json(&json!({ "id": rewound.fork, "files": rewound.files })).map(|()| code);
    }
    let restored = count(rewound.files.iter().filter(|file| file.problem.is_none()).count() as u64, "file");
    note(&format!("Put back {restored}. To go on from there: tenon --session {}", rewound.fork));
    print(&format!("{}\n", rewound.fork)).map(|()| code)
}
