//! `drover completions`: scripts for shells and the man page, made from the definitions of the flags.

use std::io::{self, Write};

use clap::{ArgGroup, Command, CommandFactory, ValueEnum};
use clap_complete::aot::{Shell, generate};
use clap_mangen::Man;

use crate::args::Cli;
use crate::exit::{Exit, Failure};
use crate::terminal;

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Your shell, or `man`
    #[arg(value_name = "SHELL", ignore_case = true)]
    reader: Reader,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Reader {
    Bash,
    Zsh,
    Fish,
    Man,
}

pub(crate) fn run(Flags { reader }: Flags) -> Result<Exit, Failure> {
    let (mut cli, mut text) = (visible(Box::leak(Box::new(Cli::command()))), Vec::new());
    match reader {
        Reader::Bash => generate(Shell::Bash, &mut cli, "drover", &mut text),
        Reader::Zsh => generate(Shell::Zsh, &mut cli, "drover", &mut text),
        Reader::Fish => generate(Shell::Fish, &mut cli, "drover", &mut text),
        Reader::Man => manual(&cli, &mut text).map_err(Failure::runtime)?,
    }
    terminal::printed(terminal::print(&String::from_utf8_lossy(&text)))
}

/// Without the hidden flags and commands, which clap's scripts would offer.
fn visible(command: &'static Command) -> Command {
    let arguments = command.get_arguments().filter(|argument| !argument.is_hide_set());
    // Conflicts name the groups, so these must exist.
    let groups = command.get_groups().map(|group| ArgGroup::new(group.get_id()).multiple(true));
    Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .version(command.get_version())
        .subcommand_required(command.is_subcommand_required_set())
        .disable_help_subcommand(true)
        .args(arguments)
        .groups(groups)
        .subcommands(command.get_subcommands().filter(|own| !own.is_hide_set()).map(visible))
}

/// One page, with a section for each command.
fn manual(cli: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    let top = Man::new(cli.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_options_section(page)?;
    sections(cli, "drover", page)
}

fn sections(parent: &Command, above: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands() {
        let name = format!("{above} {}", command.get_name());
        let (man, mut parts) =
            (Man::new(command.clone().bin_name(&name).disable_help_flag(true)), Vec::new());
        man.render_synopsis_section(&mut parts)?;
        man.render_description_section(&mut parts)?;
        if command.get_arguments().next().is_some() {
            man.render_options_section(&mut parts)?;
        }
        let parts = String::from_utf8_lossy(&parts)
            .replace("\n.SH SYNOPSIS\n", "\n")
            .replace("\n.SH DESCRIPTION\n", "\n.PP\n")
            .replace("\n.SH ", "\n.SS ");
        write!(page, ".SH \"{}\"\n{parts}", name.to_uppercase())?;
        sections(command, &name, page)?;
    }
    Ok(())
}
