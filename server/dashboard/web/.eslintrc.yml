root: true
extends: eslint:recommended
parserOptions: {ecmaVersion: 2020}
rules:
  # The files share one scope, and the type checker knows its names.
  no-undef: "off"
  no-unused-vars: [error, {vars: local}]
  eqeqeq: error
  prefer-const: error
  no-restricted-properties: [error, {property: innerHTML}, {property: outerHTML}, {property: insertAdjacentHTML}]
