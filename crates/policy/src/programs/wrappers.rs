//! Grades programs that run something else: wrappers, `xargs`, shells and interpreters.

use drover_protocol::Autonomy::{Medium, Off};

use super::table::{Role, lists};
use super::{Call, Site};
use crate::argument::{Arg, Shape};
use crate::grader::Grader;
use crate::shell::Visibility;

/// Syntax that a plain `sh` reads as redirects or as separate commands.
const BASH_ONLY: [&str; 4] = ["[[", "((", "$'", "&>"];

impl Grader<'_> {
    pub(super) fn wrapped(&mut self, call: &Call) {
        let operands = call.parsed.operands.as_slice();
        let (skipped, mut command) = operands.split_at(call.row.skip.min(operands.len()));
        self.fixed_positions(call, skipped);
        while let [first, rest @ ..] = command
            && let Some((name, _)) =
                first.text.split_once('=').filter(|_| call.path == "env" && !first.is_many())
        {
            self.assignment(name, &first.tail(name.len() + 1), Visibility::Environment);
            command = rest;
        }
        match command {
            // A project's runner also takes the name of a script.
            [file, args @ ..] if call.row.risk > Off && file.text.ends_with(".py") => {
                self.script(&call.who, file, &call.site.dirs);
                self.tasks(&call.who, args);
            }
            _ => self.program(command, &call.site),
        }
    }

    /// An argument that expands to several, or to none, moves another into the place of the command.
    fn fixed_positions(&mut self, call: &Call, before: &[Arg]) {
        let mut values = call.parsed.values(Role::Value).chain(before);
        if values.any(Arg::is_many) || call.parsed.hidden.is_some() {
            self.cannot_read(format!("what {} runs is known only at run time", call.who));
        }
    }

    pub(super) fn xargs(&mut self, call: &Call) {
        self.fixed_positions(call, &[]);
        let mut command = call.parsed.operands.clone();
        if command.is_empty() {
            return;
        }
        let site = Site { names: None, ..call.site.clone() };
        let appends_names = call.parsed.flags.iter().all(|flag| !lists("-a -d -I", flag.name));
        if let Some(names) = call.site.names.as_ref().filter(|_| appends_names) {
            // A name with a blank in it falls apart, and a piece can look like a flag, as a glob's match can.
            let piece = Arg::new("*", Shape::Glob);
            return self.on_each(names, |grader, name| {
                grader.program(&[&command[..], &[name.clone(), piece.clone(), name.clone()]].concat(), &site);
            });
        }
        for placeholder in call.parsed.values(Role::Placeholder) {
            for arg in &mut command {
                if let Some(start) = placeholder.exact().map_or(Some(0), |mark| arg.text.find(mark)) {
                    *arg = Arg::new(&arg.text[..start], arg.shape.max(Shape::Unknown));
                }
            }
        }
        // A later flag can cancel the placeholder, so the input may still be appended.
        if call.parsed.flags.last().is_none_or(|flag| flag.role != Role::Placeholder) {
            command.push(Arg::new("", Shape::Split));
        }
        self.program(&command, &site);
    }

    pub(super) fn shell(&mut self, call: &Call) {
        let Call { who, parsed, site, .. } = call;
        self.fixed_positions(call, &[]);
        parsed.values(Role::Value).for_each(|option| self.shell_options(std::slice::from_ref(option)));
        let Some((first, args)) = parsed.operands.split_first().filter(|(first, _)| !first.is("-")) else {
            return self.cannot_read(format!("{who} runs commands from its input"));
        };
        if !parsed.flags.iter().any(|flag| flag.name == "-c") {
            self.script(who, first, &site.dirs);
            return self.tasks(who, args);
        }
        let Some(line) = first.exact() else {
            return self.cannot_read(format!("{who} runs commands that are known only at run time"));
        };
        if call.path != "bash" && BASH_ONLY.iter().any(|syntax| line.contains(syntax)) {
            self.raise(Medium, format!("{who} may not read this the way bash does"));
        }
        self.command_line(line, site);
    }

    pub(super) fn interpreter(&mut self, call: &Call) {
        let Call { who, parsed, site, .. } = call;
        let operands = parsed.operands.as_slice();
        if let Some(module) = parsed.values(Role::Module).next() {
            if !module.exact().is_some_and(|name| self.by_name("", name, operands, site)) {
                self.unknown_module(who, module);
                self.tasks(who, std::slice::from_ref(module));
                self.tasks(who, operands);
            }
        } else if parsed.has(Role::Code) {
            self.opaque = true;
            // A jar is graded like inline code, but is a file.
            if parsed.flags.iter().any(|flag| flag.role == Role::Code && flag.name != "-jar") {
                self.exceed_checks(format!("{who} runs inline code"));
            }
            if parsed.values(Role::Code).any(|code| code.shape > Shape::Counted && code.text.is_empty()) {
                self.cannot_read(format!("{who} runs code that is known only at run time"));
            }
        } else if let Some((file, args)) = operands.split_first().filter(|(file, _)| !file.is("-")) {
            self.script(who, file, &site.dirs);
            self.tasks(who, args);
        } else if site.piped {
            self.cannot_read(format!("{who} runs another command's output"));
        } else {
            self.opaque = true;
            self.exceed_checks(format!("{who} runs code from its input"));
        }
    }
}
