//! Builds a parser from a profile's description of its command line, and turns what it parsed into JSON.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser, ValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Map, Value};
use tenon_compose::{Command as Description, Parameter, ParameterKind as Kind};

/// Adds what `description` lists to `command`.
pub fn describe(mut command: Command, description: &Description) -> Result<Command> {
    check(&command, description)?;
    if !description.about.is_empty() {
        command = command.about(&description.about);
    }
    if let Some(text) = &description.after_help {
        command = command.after_help(text);
    }
    let options = description.options.iter().map(|option| argument(option).long(&option.name).short(option.short));
    command = command.args(options).args(description.positionals.iter().map(argument));
    for subcommand in &description.subcommands {
        command = command.subcommand(describe(Command::new(&subcommand.name), subcommand)?);
        command = command.subcommand_required(true).arg_required_else_help(true);
    }
    Ok(command)
}

/// A user can write a profile, and clap answers these mistakes with a panic.
fn check(command: &Command, description: &Description) -> Result<()> {
    let mut names: HashSet<String> = command.get_arguments().map(|argument| argument.get_id().to_string()).collect();
    names.extend(["help", "-h"].map(String::from));
    let parameters = || description.options.iter().chain(&description.positionals);
    let own =
        parameters().flat_map(|one| [Some(one.name.clone()), one.short.map(|short| format!("-{short}"))]).flatten();
    for name in own.chain(description.subcommands.iter().map(|subcommand| subcommand.name.clone())) {
        if name.is_empty() || !names.insert(name.clone()) {
            bail!("the profile's command line has the name `{name}` twice, or a part with no name");
        }
    }
    if let Some(unknown) = parameters().flat_map(|one| &one.conflicts).find(|name| !names.contains(*name)) {
        bail!("the profile's command line has no `{unknown}` to conflict with");
    }
    let is_open = |one: &Parameter| !one.required || one.many || one.kind == Kind::Words;
    if description
        .positionals
        .windows(2)
        .any(|pair| pair[0].many || pair[0].kind == Kind::Words || (is_open(&pair[0]) && pair[1].required))
    {
        bail!("in the profile's command line, required positionals come first, and one that takes many comes last");
    }
    Ok(())
}

fn argument(parameter: &Parameter) -> Arg {
    let mut argument = Arg::new(&parameter.name).help(&parameter.help).required(parameter.required);
    argument = argument.conflicts_with_all(&parameter.conflicts);
    if parameter.kind == Kind::Flag {
        return argument.action(ArgAction::SetTrue);
    }
    if let Some(variable) =
        parameter.env.as_ref().filter(|name| std::env::var_os(name).is_none_or(|value| !value.is_empty()))
    {
        argument = argument.env(variable).hide_env_values(true);
    }
    if let Some(default) = &parameter.default {
        argument = argument.default_value(default.as_str().map_or_else(|| default.to_string(), String::from));
    }
    let action = if parameter.many || parameter.kind == Kind::Words { ArgAction::Append } else { ArgAction::Set };
    let value_name = parameter.value.clone().unwrap_or_else(|| parameter.name.to_uppercase());
    argument.action(action).value_name(value_name).value_parser(parser(parameter))
}

fn parser(parameter: &Parameter) -> ValueParser {
    let text = NonEmptyStringValueParser::new();
    let path_text = |path: std::path::PathBuf| Value::from(path.to_string_lossy());
    match parameter.kind {
        _ if !parameter.choices.is_empty() => PossibleValuesParser::new(&parameter.choices).map(Value::from).into(),
        Kind::Text | Kind::Flag => text.map(Value::from).into(),
        Kind::Words => clap::builder::StringValueParser::new().map(Value::from).into(),
        Kind::Integer => {
            // Larger numbers do not survive every JSON reader.
            let range = parameter.min.unwrap_or(0)..=parameter.max.unwrap_or(1 << 53);
            clap::value_parser!(u64).range(range).map(Value::from).into()
        }
        Kind::Duration => {
            text.try_map(|text| milliseconds(&text).map(Value::from).ok_or("write it like 90s, 500ms or 1h30m")).into()
        }
        Kind::Path => text.try_map(move |text| std::path::absolute(text).map(path_text)).into(),
        Kind::Directory => text.try_map(move |text| Path::new(&text).join(".").canonicalize().map(path_text)).into(),
    }
}

/// A number with no unit is in seconds.
fn milliseconds(text: &str) -> Option<u64> {
    let is_digit = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut total) = (text.trim(), 0.0);
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()));
        let (unit, after) = after.split_at(after.find(is_digit).unwrap_or(after.len()));
        let scale = match unit.trim().to_ascii_lowercase().as_str() {
            "ms" => 1.0,
            "" if total == 0.0 => 1e3,
            "s" | "sec" => 1e3,
            "m" | "min" => 60e3,
            "h" => 3600e3,
            "d" => 86400e3,
            _ => return None,
        };
        (rest, total) = (after, total + number.parse::<f64>().ok()? * scale);
    }
    (1.0..1e15).contains(&total).then_some(total as u64)
}

/// The object for the front end. What was not given is absent.
pub fn to_json(description: &Description, matches: &ArgMatches) -> Result<Map<String, Value>, String> {
    let mut object = Map::new();
    for parameter in description.options.iter().chain(&description.positionals) {
        let given = || matches.get_many::<Value>(&parameter.name).map(Iterator::cloned);
        let value = match parameter.kind {
            Kind::Flag => matches.get_flag(&parameter.name).then_some(Value::Bool(true)),
            Kind::Words => {
                let words: Vec<_> =
                    given().into_iter().flatten().filter_map(|word| word.as_str().map(String::from)).collect();
                let text = Some(words.join(" ")).filter(|text| !text.trim().is_empty());
                if text.is_none() && parameter.required {
                    return Err(format!("the {} is blank", parameter.name));
                }
                text.map(Value::from)
            }
            _ if parameter.many => given().map(Iterator::collect),
            _ => given().and_then(|mut values| values.next()),
        };
        object.extend(value.map(|value| (parameter.json_key(), value)));
    }
    let chosen = description.subcommands.iter().find_map(|one| Some((one, matches.subcommand_matches(&one.name)?)));
    if let Some((subcommand, matches)) = chosen {
        object.extend(to_json(subcommand, matches)?);
        let inner = object.get("command").and_then(Value::as_str).map(|inner| format!(" {inner}")).unwrap_or_default();
        object.insert("command".into(), format!("{}{inner}", subcommand.name).into());
    }
    Ok(object)
}
