//! The manual page. It holds every command, so there is one file to install.

use std::io::{Result, Write};

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};

pub fn write(mut root: Command, out: &mut dyn Write) -> Result<()> {
    root.build();
    let page = Man::new(root.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    let mut commands = Roff::new();
    commands.control("SH", ["COMMANDS"]);
    describe_commands(&root, "tenon", &mut commands);
    commands.to_writer(out)?;
    page.render_version_section(out)
}

fn describe_commands(parent: &Command, path: &str, page: &mut Roff) {
    let shared =
        Vec::from_iter(parent.get_arguments().filter(|it| it.get_help_heading().is_some()).map(|it| it.get_id()));
    for command in parent.get_subcommands().filter(|command| command.get_name() != "help") {
        let path = format!("{path} {}", command.get_name());
        page.control("SS", [path.as_str()]);
        page.text([roman(command.get_about().map(ToString::to_string).unwrap_or_default())]);
        let own = command.get_arguments().filter(|it| !shared.contains(&it.get_id()) && !it.is_global_set());
        for argument in own.filter(|it| !it.is_hide_set() && !["help", "version"].contains(&it.get_id().as_str())) {
            page.control("TP", []).text([bold(argument.to_string())]);
            page.text([roman(argument.get_help().map(ToString::to_string).unwrap_or_default())]);
        }
        if let Some(more) = command.get_after_help() {
            page.control("PP", []).text([roman(more.to_string())]);
        }
        describe_commands(command, &path, page);
    }
}
