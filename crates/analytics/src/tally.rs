//! Adds up the counts of any set of sessions and days.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::Measure;
use crate::cache::{Amounts, Key};
use crate::params::Day;

/// One session on one day.
#[derive(Clone, Copy)]
pub(crate) struct Visit<'a> {
    pub(crate) session: usize,
    pub(crate) day: Day,
    pub(crate) user: &'a str,
    pub(crate) client: &'a str,
    pub(crate) keys: &'a [Key],
    pub(crate) amounts: &'a Amounts,
}

impl<'a> Visit<'a> {
    pub(crate) fn counts(self, measure: Measure) -> impl Iterator<Item = (&'a str, i64)> {
        let own = self.amounts.iter().filter(move |(place, _)| self.keys[*place].0 == measure);
        own.map(move |(place, amount)| (self.keys[*place].1.as_str(), *amount))
    }

    pub(crate) fn sum(self, measure: Measure) -> i64 {
        sum(self.counts(measure).map(|(_, amount)| amount))
    }
}

/// The sums of some visits.
pub(crate) struct Tally<'a>(BTreeMap<Measure, BTreeMap<&'a str, i64>>);

impl<'a> Tally<'a> {
    pub(crate) fn of(visits: &[Visit<'a>]) -> Self {
        let mut sums = HashMap::<usize, i64>::new();
        for (place, amount) in visits.iter().flat_map(|visit| visit.amounts) {
            let sum = sums.entry(*place).or_default();
            *sum = sum.saturating_add(*amount);
        }
        let mut tally = Self(BTreeMap::new());
        for (place, sum) in sums {
            let (measure, name) = &visits[0].keys[place];
            tally.0.entry(*measure).or_default().insert(name, sum);
        }
        tally
    }

    /// Under one name, or under all.
    pub(crate) fn get(&self, measure: Measure, name: Option<&str>) -> i64 {
        let Some(named) = self.0.get(&measure) else { return 0 };
        name.map_or_else(|| sum(named.values().copied()), |name| named.get(name).copied().unwrap_or_default())
    }

    pub(crate) fn sum(&self, measure: Measure) -> i64 {
        self.get(measure, None)
    }

    /// The sums by name, the largest first.
    pub(crate) fn ranked(&self, measures: &[Measure]) -> Vec<(&'a str, i64)> {
        self.ranked_as(measures, Some)
    }

    /// The same, by what `group` makes of each name.
    pub(crate) fn ranked_as(
        &self,
        measures: &[Measure],
        group: impl Fn(&'a str) -> Option<&'a str>,
    ) -> Vec<(&'a str, i64)> {
        let mut sums = BTreeMap::<_, i64>::new();
        for (name, amount) in measures.iter().filter_map(|measure| self.0.get(measure)).flatten() {
            if let Some(name) = group(name) {
                let sum = sums.entry(name).or_default();
                *sum = sum.saturating_add(*amount);
            }
        }
        let mut ranked = Vec::from_iter(sums);
        ranked.sort_by_key(|(_, amount)| std::cmp::Reverse(*amount));
        ranked
    }
}

pub(crate) fn sum(amounts: impl IntoIterator<Item = i64>) -> i64 {
    amounts.into_iter().fold(0, i64::saturating_add)
}

pub(crate) fn split<'a, K: Ord>(
    visits: &[Visit<'a>],
    key: impl Fn(&Visit<'a>) -> K,
) -> BTreeMap<K, Vec<Visit<'a>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    visits.iter().for_each(|visit| groups.entry(key(visit)).or_default().push(*visit));
    groups
}

pub(crate) fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    BTreeSet::from_iter(items).len()
}
