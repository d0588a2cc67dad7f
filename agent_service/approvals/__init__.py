"""What the gate needs beside its rules, and the records that wait for the audit log."""
