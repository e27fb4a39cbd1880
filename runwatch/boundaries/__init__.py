"""A boundary as a control: its owner, the evidence that it holds, and when it is next due."""
