import { Length, Matches } from 'class-validator';

export class HashDto {
  @Length(1, 1024)
  password!: string;
}

export class VerifyDto {
  @Length(1, 1024)
  password!: string;

  @Matches(/^[\da-f]{32}:[\da-f]{64}$/, { message: 'hash must come from POST /passwords/hash' })
  hash!: string;
}
