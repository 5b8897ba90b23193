"""What all pages share: text, figures and the template."""
