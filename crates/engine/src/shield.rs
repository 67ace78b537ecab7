//! Stands between the agent's commands and a commit or push that holds a secret.
