apiVersion: v2
name: notes
version: 1.0.0
description: A small app with a password of its own and a migration
