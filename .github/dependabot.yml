version: 2
updates:
  - package-ecosystem: cargo
    directories: [/, /fleet, /fuzz]
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
    groups:
      compatible: { update-types: [minor, patch] }
  - package-ecosystem: github-actions
    directory: /
    schedule: { interval: monthly }
    cooldown: { default-days: 7 }
