colour: blue
exports:
  shared:
    exported: {port: 8080}
