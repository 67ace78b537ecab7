//! Parses the Mermaid that pages may hold: flowcharts and sequence diagrams. The audit and the console share the result.

use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

const MOST_NODES: usize = 60;
/// The brackets of a node's shape, longest first.
const SHAPES: [(&str, &str); 8] = [
    ("[(", ")]"),
    ("([", "])"),
    ("[[", "]]"),
    ("((", "))"),
    ("{{", "}}"),
    ("[", "]"),
    ("(", ")"),
    ("{", "}"),
];
const LOOKS: [&str; 5] = ["direction", "style", "classDef", "class", "linkStyle"];
const FRAMES: [&str; 6] = ["loop", "alt", "opt", "par", "critical", "break"];

macro_rules! pattern {
    ($name:ident, $source:literal) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($source).expect("a valid pattern"));
    };
}
pattern!(ID, r"^[A-Za-z0-9_]+(?:[-.][A-Za-z0-9_]+)*");
pattern!(
    ARROW,
    r#"^(?:(<?(?:-{2,}>|-{3,}|-\.+->?|={2,}>))\s*(?:\|("[^"]*"|[^|"()\[\]{}]*)\|)?|(?:--|-\.)\s([^>]+?)\s(-->|\.->))"#
);
pattern!(MESSAGE, r"^([A-Za-z0-9_]+)\s*(--?(?:>>|>|x|\)))\s*[+-]?([A-Za-z0-9_]+)\s*:([^;]*)$");

#[derive(Debug, Default, Serialize)]
pub struct Diagram {
    source: String,
    /// `sequence`, `down` or `across`.
    layout: &'static str,
    /// Ids and labels.
    nodes: Vec<(String, String)>,
    edges: Vec<Edge>,
}

#[derive(Debug, Serialize)]
struct Edge {
    /// The numbers of its nodes. Absent for a note in a sequence.
    ends: Option<(usize, usize)>,
    label: String,
    /// As it is written.
    arrow: String,
}

/// Those of a page that parse.
pub fn diagrams(page: &str) -> Vec<Diagram> {
    crate::markdown::mermaid(page).iter().filter_map(|(_, source)| Diagram::parse(source).ok()).collect()
}

impl Diagram {
    pub(crate) fn parse(source: &str) -> Result<Self, String> {
        let lines = source.lines().map(|line| line.trim().trim_end_matches(';'));
        let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with("%%"));
        let layout = match lines.next().unwrap_or_default().split_whitespace().collect::<Vec<_>>()[..] {
            ["sequenceDiagram"] => "sequence",
            ["flowchart" | "graph", "LR" | "RL"] => "across",
            ["flowchart" | "graph"] | ["flowchart" | "graph", "TD" | "TB" | "BT"] => "down",
            _ => {
                return Err(
                    "its first line must be `flowchart TD`, `flowchart LR` or `sequenceDiagram`".into()
                );
            }
        };
        let (mut own, mut depth) = (Self { source: source.trim().into(), layout, ..Self::default() }, 0);
        for line in lines {
            let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
            let opens = if layout == "sequence" { FRAMES.contains(&word) } else { word == "subgraph" };
            depth += i32::from(opens) - i32::from(line == "end");
            let read = match layout {
                _ if depth < 0 => None,
                "sequence" => own.step(line, word, rest, opens),
                _ if opens => Some(()).filter(|()| rest.contains('"') || !rest.contains(['(', ')'])),
                _ if line == "end" || LOOKS.contains(&word) => Some(()),
                _ => own.chain(line),
            };
            read.ok_or_else(|| {
                format!("`{line}` does not parse. Put each label in double quotes, and use no `;`")
            })?;
        }
        match own.nodes.len() {
            _ if depth > 0 => Err("it lacks an `end`".into()),
            1..=MOST_NODES => Ok(own),
            _ => Err(format!("it must have from 1 to {MOST_NODES} nodes")),
        }
    }

    pub(crate) fn labels(&self) -> impl Iterator<Item = &str> {
        self.nodes
            .iter()
            .map(|(_, label)| label.as_str())
            .chain(self.edges.iter().map(|edge| edge.label.as_str()))
    }

    fn number(&mut self, id: &str, label: Option<&str>) -> usize {
        let at = self.nodes.iter().position(|(own, _)| own == id).unwrap_or(self.nodes.len());
        if at == self.nodes.len() {
            self.nodes.push((id.into(), id.into()));
        }
        if let Some(label) = label {
            self.nodes[at].1 = clean(label);
        }
        at
    }

    fn step(&mut self, line: &str, word: &str, rest: &str, opens: bool) -> Option<()> {
        let note = |label| Edge { ends: None, label: clean(label), arrow: String::new() };
        match word {
            "participant" | "actor" => {
                let (id, label) = rest.split_once(" as ").unwrap_or((rest, rest));
                self.number(id.trim(), Some(label));
            }
            "autonumber" | "activate" | "deactivate" => {}
            _ if line.contains(';') => return None,
            "Note" | "note" => self.edges.push(note(rest.split_once(':')?.1)),
            _ if opens || ["else", "and", "end"].contains(&word) => self.edges.push(note(line)),
            _ => {
                let (_, [from, arrow, to, label]) = MESSAGE.captures(line)?.extract();
                let ends = Some((self.number(from, None), self.number(to, None)));
                self.edges.push(Edge { ends, label: clean(label), arrow: arrow.into() });
            }
        }
        Some(())
    }

    /// Reads `A & B --> C -->|why| D`.
    fn chain(&mut self, mut rest: &str) -> Option<()> {
        let mut from = self.group(&mut rest)?;
        while !rest.is_empty() {
            let found = ARROW.captures(rest)?;
            let part = |one, other| found.get(one).or(found.get(other)).map_or("", |it| it.as_str());
            rest = rest[found[0].len()..].trim_start();
            let to = self.group(&mut rest)?;
            let pairs = from.iter().flat_map(|from| to.iter().map(|to| Some((*from, *to))));
            self.edges.extend(pairs.map(|ends| Edge {
                ends,
                label: clean(part(2, 3)),
                arrow: part(1, 4).into(),
            }));
            from = to;
        }
        Some(())
    }

    fn group(&mut self, rest: &mut &str) -> Option<Vec<usize>> {
        let mut numbers = Vec::new();
        loop {
            let id = ID.find(rest).map(|id| id.as_str()).filter(|id| !matches!(*id, "end" | "graph"))?;
            let (mut after, mut label) = (&rest[id.len()..], None);
            if let Some((open, close)) = SHAPES.iter().find(|(open, _)| after.starts_with(open)) {
                let inner = &after[open.len()..];
                let end = match inner.strip_prefix('"') {
                    Some(quoted) => quoted.find('"')? + 2,
                    None => inner.find(['(', ')', '[', ']', '{', '}', '"', '|'])?,
                };
                (label, after) = (Some(&inner[..end]), inner[end..].strip_prefix(close)?);
            }
            numbers.push(self.number(id, label));
            let styled = after.strip_prefix(":::").and_then(|class| Some(&class[ID.find(class)?.end()..]));
            *rest = styled.unwrap_or(after).trim_start();
            let Some(more) = rest.strip_prefix('&') else { return Some(numbers) };
            *rest = more.trim_start();
        }
    }
}

fn clean(label: &str) -> String {
    ["<br>", "<br/>", "<br />"]
        .iter()
        .fold(label.trim().trim_matches('"').to_owned(), |it, tag| it.replace(tag, " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diagram_gives_its_labels_and_edges() {
        let chart = "flowchart LR\n%% aside\nsubgraph s [\"Core\"]\na[\"run (once)\"] & b[(Store)] -->|saves| c-d:::hot\nend\nc-d -- loops --> a;";
        let chart = Diagram::parse(chart).unwrap();
        assert_eq!(Vec::from_iter(chart.labels()), ["run (once)", "Store", "c-d", "saves", "saves", "loops"]);
        assert_eq!(Vec::from_iter(chart.edges.iter().flat_map(|it| it.ends)), [(0, 2), (1, 2), (2, 0)]);
        let talk =
            Diagram::parse("sequenceDiagram\nactor U as User\nloop twice\nU->>+S: ask\nS-->>-U: tell\nend")
                .unwrap();
        assert_eq!(Vec::from_iter(talk.labels()), ["User", "S", "loop twice", "ask", "tell", "end"]);
    }

    #[test]
    fn what_mermaid_refuses_is_refused() {
        let charts = [
            "a[run()] --> b",
            "a -> b",
            "a --> end",
            "a[x --> b",
            "subgraph s\na",
            "a\nend",
            "a -->|f(x)| b",
            "a -->",
            "",
        ];
        let others = [
            "pie",
            "sequenceDiagram\nA->>B",
            "sequenceDiagram\nalt x\nA->>B: y",
            "sequenceDiagram\nA->>B: x; y",
        ];
        for source in charts.map(|it| format!("graph TD\n{it}")).into_iter().chain(others.map(String::from)) {
            assert!(Diagram::parse(&source).is_err(), "{source}");
        }
    }
}
