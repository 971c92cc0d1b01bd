"""Styled lines, and the parts made of them that the dashboard and attach both draw."""
