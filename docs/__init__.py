"""The programs that write the generated parts of the manual."""
