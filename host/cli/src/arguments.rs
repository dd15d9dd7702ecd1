//! Decides from the command line which profile to start, and with what.
//!
//! Only the chosen profile is read. The whole tree of commands is built for help and completions.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use clap_complete::Shell;
use serde_json::Value;
use tenon_compose::{Composer, Library, Profile};
use tenon_kernel::{FORMAT_VERSION, WIT_VERSION};

use crate::{options, plugin};

/// The profile of `tenon` alone.
const DEFAULT_PROFILE: &str = "chat";
/// Every other profile's command is its own name.
const RENAMED: (&str, &str) = ("run", "headless");

pub enum Request {
    Start { composer: Composer, options: Value, timings: bool, one_thread: bool },
    Print(Vec<u8>),
    Plugin(plugin::Arguments, Vec<PathBuf>),
}

pub fn parse(library: Library, mut arguments: Vec<OsString>) -> Result<Request> {
    let chosen = take_profile(&library, &mut arguments);
    let flags = || arguments.iter().skip(1).take_while(|argument| *argument != "--");
    let is_dump = flags().any(|flag| flag == "--dump-config" || flag == "--dump-default-config");
    let profile = chosen.as_ref().map_or(DEFAULT_PROFILE, |(profile, _)| profile);
    let launcher = || launcher(chosen.as_ref().map_or("tenon", |(_, invoked)| invoked));
    let composer = |matches: &ArgMatches| composer(&library, profile, &patches(matches));

    if is_dump {
        let matches = launcher().try_get_matches_from(&arguments)?;
        let dump = if matches.get_flag("dump-config") { Composer::dump } else { Composer::dump_default };
        return Ok(Request::Print(dump(&composer(&matches))?.into()));
    }
    let mut command = match chosen {
        Some(_) => options::describe(launcher(), &library.profile(profile)?.command)?,
        None => root(&library),
    };
    let matches = command.try_get_matches_from_mut(&arguments);
    let matches =
        matches.map_err(|error| if chosen.is_none() { with_first_steps(error, &arguments) } else { error })?;
    let mut printed = Vec::new();
    match matches.subcommand().filter(|_| chosen.is_none()) {
        Some(("completions", matches)) => {
            let shell = matches.get_one("shell").copied().unwrap_or(Shell::Bash);
            clap_complete::generate(shell, &mut root(&library), "tenon", &mut printed);
        }
        Some(("plugin", matches)) => {
            return Ok(Request::Plugin(plugin::Arguments::from_arg_matches(matches)?, patches(matches)));
        }
        Some(("man", _)) => crate::manual::write(root(&library), &mut printed)?,
        Some((name, _)) => {
            return Err(command.error(ErrorKind::ArgumentConflict, format!("put `{name}` before its options")).into());
        }
        None => {
            let Profile { command: described, one_thread, .. } = library.profile(profile)?;
            let options = options::to_json(&described, &matches);
            let options = options.map_err(|fault| command.error(ErrorKind::InvalidValue, fault))?;
            let timings = matches.get_flag("timings");
            return Ok(Request::Start { composer: composer(&matches), options: options.into(), timings, one_thread });
        }
    }
    Ok(Request::Print(printed))
}

/// Other harnesses take a task, `-p` or `login` as the first argument.
fn with_first_steps(mut error: clap::Error, arguments: &[OsString]) -> clap::Error {
    let wrong = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
    let is_unknown = matches!(error.kind(), ErrorKind::InvalidSubcommand | ErrorKind::UnknownArgument);
    if is_unknown && wrong.is_some_and(|wrong| arguments.get(1).is_some_and(|first| *first == *wrong.to_string())) {
        let tip = "`tenon run TASK` does one task, `tenon` alone chats, and `tenon auth set` chooses a model";
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

pub fn composer(library: &Library, profile: &str, patches: &[PathBuf]) -> Composer {
    Composer::new(library.clone(), profile, patches).in_workspace(&std::env::current_dir().unwrap_or_default())
}

fn patches(matches: &ArgMatches) -> Vec<PathBuf> {
    matches.get_many("patch").into_iter().flatten().cloned().collect()
}

/// Removes `--profile NAME`, or a command that stands for it, from the leading arguments. Returns
/// the profile, and the words that chose it.
fn take_profile(library: &Library, arguments: &mut Vec<OsString>) -> Option<(String, String)> {
    let mut at = 1;
    loop {
        let argument = arguments.get(at)?.to_str()?.to_owned();
        let (profile, length) = match argument.split_once('=').unwrap_or((&argument, "")) {
            ("--profile", "") => (arguments.get(at + 1)?.to_str()?.to_owned(), 2),
            ("--profile", profile) => (profile.to_owned(), 1),
            ("--patch" | "--dump-config" | "--dump-default-config", _) => {
                at += if argument == "--patch" { 2 } else { 1 };
                continue;
            }
            _ if argument == RENAMED.0 => (RENAMED.1.to_owned(), 1),
            _ if library.profile_names().contains(&argument) => (argument.clone(), 1),
            _ => return None,
        };
        let words: Vec<_> = arguments.drain(at..at + length).map(|word| word.to_string_lossy().into_owned()).collect();
        return Some((profile, format!("tenon {}", words.join(" "))));
    }
}

/// The options that every profile has.
fn launcher(invoked: &str) -> Command {
    let patch = Arg::new("patch").long("patch").value_name("FILE").action(ArgAction::Append);
    let flag = |name: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue);
    let arguments = [
        patch.value_parser(clap::value_parser!(PathBuf)).global(true).help("Apply this patch file after your own"),
        flag("timings").help("At the end, print where the time went, by plugin"),
        flag("dump-config").help("Print the rows, with where each came from, and exit"),
        flag("dump-default-config")
            .conflicts_with("dump-config")
            .help("Print the rows that the bundles give, and exit"),
    ];
    let version = format!("{} (WIT {WIT_VERSION}, log format {FORMAT_VERSION})", env!("CARGO_PKG_VERSION"));
    let command = Command::new("tenon").bin_name(invoked.to_owned()).version(version);
    command.args_override_self(true).args(arguments.map(|argument| argument.help_heading("Configuration")))
}

/// Every command. A profile that cannot be read is left out, and says why when it is chosen.
fn root(library: &Library) -> Command {
    let described =
        |command: Command, profile: &str| options::describe(command, &library.profile(profile).ok()?.command).ok();
    let profiles = library
        .profile_names()
        .into_iter()
        .filter(|name| !["chat", "run", "plugin", "completions", "man", "help"].contains(&name.as_str()));
    let commands = profiles.filter_map(|profile| {
        let name = if profile == RENAMED.1 { RENAMED.0 } else { &profile };
        described(launcher(&format!("tenon {name}")).name(name.to_owned()), &profile)
    });
    let profile = Arg::new("profile").long("profile").value_name("NAME").help_heading("Configuration");
    let shell = Arg::new("shell").required(true).value_name("SHELL").value_parser(clap::value_parser!(Shell));
    described(launcher("tenon"), DEFAULT_PROFILE)
        .unwrap_or_else(|| launcher("tenon").arg_required_else_help(true))
        .about("An agent harness in which every part is a sandboxed plugin. With no command, it chats")
        .arg(profile.exclusive(true).help("Start this profile; it comes before the profile's own arguments"))
        .subcommands(commands)
        .subcommand(
            plugin::Arguments::augment_args(Command::new("plugin"))
                .about("Write, examine, install and replace plugins"),
        )
        .subcommand(Command::new("completions").about("Print a completion script for your shell").arg(shell))
        .subcommand(Command::new("man").about("Print the manual page"))
}
