"""The papers' neural authenticators. They need JAX, which the extra `neural` installs."""
