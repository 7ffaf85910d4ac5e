import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["host/**"], languageOptions: { globals: globals.node } },
  { files: ["host/**/*.js"], languageOptions: { globals: globals.browser } },
];
