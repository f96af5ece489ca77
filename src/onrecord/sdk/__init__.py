"""What an application calls to have its decisions recorded. Nothing heavy is imported until one is made."""
