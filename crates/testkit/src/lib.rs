//! A scripted model server and drivers for tests.
