apiVersion: v2
name: eater
version: 1.0.0
