//! What a report is asked for, and the checks on it.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;

use crate::Error;

/// The names of the reports.
pub const KINDS: [&str; 5] = ["tokens", "tools", "activity", "productivity", "users"];
const USUAL_DAYS: Day = 30;
/// Each day of the range is a row.
const MOST_DAYS: Day = 3_660;
const USUAL_USERS: usize = 20;
const MOST_USERS: usize = 100;
const DAY_MS: i64 = 86_400_000;

/// Days since the Unix epoch, in UTC.
pub(crate) type Day = i64;

/// The parameters of a URL's query. All are text, so that it is the report that words what is wrong with one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Params {
    #[serde(rename = "startDate")]
    pub start_date: Option<String>,
    #[serde(rename = "endDate")]
    pub end_date: Option<String>,
    pub group_by: Option<String>,
    pub limit: Option<String>,
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Tokens,
    Tools,
    Activity,
    Productivity,
    Users,
}

/// Parameters that have been checked.
pub(crate) struct Question {
    pub(crate) kind: Kind,
    pub(crate) first: Day,
    pub(crate) last: Day,
    pub(crate) grouped: bool,
    pub(crate) limit: usize,
    pub(crate) cursor: Option<String>,
}

impl Question {
    pub(crate) fn new(name: &str, params: &Params) -> Result<Self, Error> {
        let (kind, group) = match name {
            "tokens" => (Kind::Tokens, Some("model")),
            "tools" => (Kind::Tools, Some("tool_name")),
            "activity" => (Kind::Activity, Some("client")),
            "productivity" => (Kind::Productivity, None),
            "users" => (Kind::Users, None),
            _ => return Err(Error::UnknownKind(name.into())),
        };
        let bad = |reason: String| Err(Error::BadParameter(reason));
        let today = day_at(Timestamp::now().as_millisecond());
        let last = params.end_date.as_deref().map_or(Ok(today), |text| parse_day("end", text))?;
        let usual = (last - USUAL_DAYS + 1).max(0);
        let first = params.start_date.as_deref().map_or(Ok(usual), |text| parse_day("start", text))?;
        if first > last {
            return bad(format!("the start date, {}, is after the end date, {}", date(first), date(last)));
        }
        if last - first >= MOST_DAYS {
            return bad(format!("a report covers at most {MOST_DAYS} days. Give a later start date"));
        }
        match (params.group_by.as_deref(), group) {
            (Some(_), None) => return bad(format!("the {name} report has no groups. Leave out `group_by`")),
            (Some(asked), Some(only)) if asked != only => {
                return bad(format!(
                    "`group_by` is {asked:?}, but the {name} report groups only by `{only}`"
                ));
            }
            _ => {}
        }
        if kind != Kind::Users && (params.limit.is_some() || params.cursor.is_some()) {
            return bad(format!("the {name} report has no pages. Leave out `limit` and `cursor`"));
        }
        let limit = match params.limit.as_deref().map(|text| (text, text.parse())) {
            None => USUAL_USERS,
            Some((_, Ok(limit @ 1..=MOST_USERS))) => limit,
            Some((text, _)) => {
                return bad(format!("`limit` is {text:?}, but must be from 1 to {MOST_USERS}"));
            }
        };
        Ok(Self {
            kind,
            first,
            last,
            grouped: params.group_by.is_some(),
            limit,
            cursor: params.cursor.clone(),
        })
    }
}

pub(crate) fn day_at(milliseconds: i64) -> Day {
    milliseconds.div_euclid(DAY_MS)
}

/// `YYYY-MM-DD`.
pub(crate) fn date(day: Day) -> String {
    let start = Timestamp::from_millisecond(day.saturating_mul(DAY_MS)).unwrap_or_default();
    Offset::UTC.to_datetime(start).date().to_string()
}

fn parse_day(which: &str, text: &str) -> Result<Day, Error> {
    let start = text.parse::<Date>().ok().and_then(|date| Offset::UTC.to_timestamp(date.into()).ok());
    let day = start.map(|start| day_at(start.as_millisecond()));
    day.filter(|day| *day >= 0 && date(*day) == text).ok_or_else(|| {
        Error::BadParameter(format!(
            "the {which} date is {text:?}, but must be a day since 1970, as YYYY-MM-DD"
        ))
    })
}
