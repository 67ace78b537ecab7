//! The terminal itself: its modes, its input, its screen and the desktop behind it.

pub(crate) mod desktop;
pub(crate) mod input;
pub(crate) mod modes;
pub(crate) mod screen;
pub(crate) mod theme;
pub(crate) mod wake;
