"""What the policy that ships does, in terms that its user can check."""
