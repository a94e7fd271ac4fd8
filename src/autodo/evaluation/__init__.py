"""What a policy is worth: episodes, intervals and the verdict."""
