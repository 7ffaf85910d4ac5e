"""What makes ordinary Python work in Writ's sandbox. All of it is set up once, while the interpreter is built."""
