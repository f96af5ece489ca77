"""Who may call a server: tokens, sign-ins and repeated requests."""
